/* AArch64: a stack, and a zeroed .bss. With the MMU off, all memory is device memory. */
    .section .start, "ax"
    .global board_start, board_halt
board_start:
    ldr x0, =stack_top
    mov sp, x0
    ldr x0, =bss_start
    ldr x1, =bss_end
1:  cmp x0, x1
    b.hs 2f
    str xzr, [x0], #8
    b 1b
2:  bl board_main
board_halt:
    wfi
    b board_halt
