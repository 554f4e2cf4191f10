/* RV32: a stack, and a zeroed .bss. */
    .section .start, "ax"
    .global board_start, board_halt
board_start:
    la sp, stack_top
    la t0, bss_start
    la t1, bss_end
1:  bgeu t0, t1, 2f
    sw zero, 0(t0)
    addi t0, t0, 4
    j 1b
2:  call board_main
board_halt:
    wfi
    j board_halt
