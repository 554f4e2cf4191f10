# Two XRT hosts for the sequence of pingpong.mlir. docs/xrt.md says how to build them.
cmake_minimum_required(VERSION 3.21)
project(pingpong_hosts LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(NpuCodegen REQUIRED)
find_package(XRT REQUIRED)

npu_add_sequence(pingpong ../pingpong.mlir)
add_executable(xclbin_host xclbin_host.cpp)
target_link_libraries(xclbin_host PRIVATE pingpong XRT::xrt_coreutil)

npu_add_sequence(pingpong_elf ../pingpong.mlir --elf)
add_executable(elf_host elf_host.cpp)
target_link_libraries(elf_host PRIVATE pingpong_elf XRT::xrt_coreutil)
