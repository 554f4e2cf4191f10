/* Cortex-R5: the exception vectors, a stack, and a zeroed .bss. Any exception halts. */
    .syntax unified
    .arm
    .section .start, "ax"
    .global board_start, board_halt
board_start:
    b reset
    .rept 7
    b board_halt
    .endr
reset:
    ldr sp, =stack_top
    ldr r0, =bss_start
    ldr r1, =bss_end
    mov r2, #0
1:  cmp r0, r1
    strlo r2, [r0], #4
    blo 1b
    ldr r0, =board_main
    blx r0
board_halt:
    wfi
    b board_halt
