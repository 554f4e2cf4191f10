/* One RAM, into which a host loads the image. All three processors start at address 0. */
MEMORY {
    RAM (rwx) : ORIGIN = 0, LENGTH = 252K
    MAILBOX (rw) : ORIGIN = 252K, LENGTH = 4K
}

STACK_BYTES = 4K;

ENTRY(board_start)

SECTIONS {
    .text : { *(.start) *(.text .text.*) } > RAM
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) } > RAM
    .data : { *(.data .data.* .sdata .sdata.*) } > RAM
    .bss (NOLOAD) : ALIGN(8) {
        bss_start = .;
        *(.sbss .sbss.* .bss .bss.* COMMON)
        . = ALIGN(8);
        bss_end = .;
    } > RAM
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame .eh_frame_hdr .note*) }

    stack_top = ORIGIN(RAM) + LENGTH(RAM);
    mailbox = ORIGIN(MAILBOX);
    ASSERT(bss_end + STACK_BYTES <= stack_top, "the image leaves no room for its stack")
}
