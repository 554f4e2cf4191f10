# find_package(NpuCodegen) gives the function npu_add_sequence(). It needs CMake 3.21.
#
#   npu_add_sequence(NAME DESIGN [OPTION...])
#
# This adds the static library NAME, from the C that `codegen emit DESIGN --name NAME OPTION...`
# writes. A target that links to it can include NAME.h. The C is written again when the design, or
# a file that it reads, changes. DESIGN may be relative to the current source directory, but a
# path in an option must be absolute.
#
# NPU_CODEGEN is the command. By default it is the one that was installed with this file.

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(NpuCodegen_FOUND FALSE)
  set(NpuCodegen_NOT_FOUND_MESSAGE "npu-codegen needs CMake 3.21 or later")
  return()
endif()
cmake_policy(VERSION 3.21)

find_program(NPU_CODEGEN codegen REQUIRED
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../.." PATH_SUFFIXES bin Scripts
  DOC "The command of npu-codegen")

function(npu_add_sequence name design)
  if(NOT name MATCHES "^[A-Za-z][A-Za-z0-9_]*$")
    message(FATAL_ERROR "npu_add_sequence: the name '${name}' must be a C identifier")
  endif()
  if(NOT CMAKE_C_COMPILER_LOADED)
    message(FATAL_ERROR "npu_add_sequence: add C to the languages of project()")
  endif()
  cmake_path(ABSOLUTE_PATH design NORMALIZE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/npu_sequences/${name}")

  # Even with VERBATIM, CMake splits a list, expands $(...) and $<...>, and obeys a lone operator.
  math(EXPR last "${ARGC} - 1")
  foreach(k RANGE ${last})
    if("${ARGV${k}}\t${design}${folder}" MATCHES "[][;\n]|\\$[(<]|^[12]?[<>|&]+[12]?\t")
      string(STRIP "${CMAKE_MATCH_0}" found)
      message(FATAL_ERROR "npu_add_sequence: CMake cannot pass '${found}' on as text; "
                          "remove it from the arguments, and from the paths of the project")
    endif()
  endforeach()

  set(outputs "${folder}/${name}.c" "${folder}/${name}.h")
  if("--cpp" IN_LIST ARGN)
    list(APPEND outputs "${folder}/${name}.hpp")
  endif()
  if(";${ARGN};" MATCHES ";--profile[=;]")
    list(APPEND outputs "${folder}/${name}.profile.json")
  endif()

  add_custom_command(
    OUTPUT ${outputs}
    COMMAND "${NPU_CODEGEN}" emit "${design}" ${ARGN}
            "--name=${name}" "--output=${folder}" "--depfile=${folder}/${name}.d"
    DEPENDS "${design}" "${NPU_CODEGEN}"
    DEPFILE "${folder}/${name}.d"
    COMMENT "Emitting the sequence ${name}"
    VERBATIM)
  add_library(${name} STATIC ${outputs})
  target_include_directories(${name} PUBLIC "${folder}")
  target_compile_features(${name} PUBLIC c_std_11)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()
