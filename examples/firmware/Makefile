# Builds each example into OUT/TARGET/EXAMPLE.elf, and prints its size and its worst-case stack.
# CROSS_r5, CROSS_aarch64 and CROSS_rv32 name your own GCC, such as CROSS_r5=arm-none-eabi-gcc.
PYTHON ?= python3
CODEGEN ?= $(PYTHON) -m codegen
OUT ?= build
TARGETS ?= r5 aarch64 rv32
EXAMPLES ?= pingpong gemm halo
# Where EXAMPLE.mlir, and call_EXAMPLE.c, are.
DESIGNS ?= ..
CALLS ?= .
# Further files on which the emitted C depends.
GENERATOR ?=

GCC_r5 := -mcpu=cortex-r5 -mthumb -mfloat-abi=soft
GCC_aarch64 := -mcpu=cortex-a72 -mstrict-align -mgeneral-regs-only -fno-pie -static
GCC_rv32 := -march=rv32imc -mabi=ilp32
ZIG_r5 := -target thumb-freestanding-eabi -mcpu=cortex_r5
ZIG_aarch64 := -target aarch64-freestanding-none -mcpu=cortex_a72+strict_align -mgeneral-regs-only
ZIG_rv32 := -target riscv32-freestanding-none -mcpu=generic_rv32+m+c

compiler = $(if $(CROSS_$1),$(CROSS_$1) $(GCC_$1),$(PYTHON) -m ziglang cc $(ZIG_$1))
# footprint.py finds the calls among the relocations. With ziglang no library is linked at all.
linker = $(if $(CROSS_$1),$(compiler) -nostdlib $(LINK:%=-Xlinker %),$(PYTHON) -m ziglang ld.lld $(LINK))
helpers = $(if $(CROSS_$1),-lgcc)
LINK := --gc-sections --emit-relocs -Tboard.ld

FLAGS := -std=c11 -Os -g -ffreestanding -ffunction-sections -fdata-sections -fomit-frame-pointer \
    -fno-unwind-tables -fno-asynchronous-unwind-tables -fno-stack-protector \
    -Wall -Wextra -Wpedantic -Wconversion -Werror $(FIRMWARE_CFLAGS)

IMAGES := $(foreach target,$(TARGETS),$(EXAMPLES:%=$(OUT)/$(target)/%.elf))

.PHONY: all always
.DELETE_ON_ERROR:
.SECONDARY:

all: $(IMAGES) $(IMAGES:.elf=.alone)
	@$(PYTHON) footprint.py $(IMAGES)

# Each fragment holds the rule that keeps it, and its C, up to date. This one is for the first time.
FRAGMENTS := $(EXAMPLES:%=$(OUT)/c/%.mk)
$(filter-out $(wildcard $(FRAGMENTS)),$(FRAGMENTS)): $(OUT)/c/%.mk:
	$(CODEGEN) emit $(DESIGNS)/$*.mlir -o $(OUT)/c --name $* --backend firmware --makefile $@
include $(FRAGMENTS)
$(FRAGMENTS): $(if $(MAKE_RESTARTS),,$(GENERATOR))

define target_rules
# This file changes with the command line, so that another compiler rebuilds all.
$(OUT)/$1/command: always
	@mkdir -p $$(@D)
	@echo '$(call compiler,$1) $(FLAGS)' | cmp -s - $$@ || echo '$(call compiler,$1) $(FLAGS)' > $$@

COMPILE_$1 = $(call compiler,$1) $(FLAGS) -I. $(sort $(NPU_CPPFLAGS)) -c $$< -o $$@
RUNTIME_$1 := $(OUT)/$1/command $(filter $(OUT)/c/npu_%,$(NPU_HEADERS))

$(OUT)/$1/start.o: start_$1.S $(OUT)/$1/command
	$(call compiler,$1) -c $$< -o $$@
$(OUT)/$1/main.o: main.c board.h $$(RUNTIME_$1)
	$$(COMPILE_$1)
$(OUT)/$1/call_%.o: $(CALLS)/call_%.c board.h $(OUT)/c/%.h $$(RUNTIME_$1)
	$$(COMPILE_$1)
$(OUT)/$1/%.o: $(OUT)/c/%.c $(OUT)/c/%.h $$(RUNTIME_$1)
	$$(COMPILE_$1)

$(OUT)/$1/%.elf: $(OUT)/$1/start.o $(OUT)/$1/main.o $(OUT)/$1/call_%.o $(OUT)/$1/%.o board.ld
	$(call linker,$1) $$(filter %.o,$$^) $(call helpers,$1) -o $$@
# NAME_run() with only what it needs, to be measured.
$(OUT)/$1/%.alone: $(OUT)/$1/%.o board.ld
	$(call linker,$1) -e $$*_run $$< $(call helpers,$1) -o $$@
endef
$(foreach target,$(TARGETS),$(eval $(call target_rules,$(target))))
