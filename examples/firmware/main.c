/* Serves one call from the mailbox. The start-up code halts when it returns. */
#include "board.h"

extern volatile board_mailbox mailbox; /* board.ld places it */

static uint32_t board_clock(void *context)
{
    (void)context;
    return *(const volatile uint32_t *)(uintptr_t)BOARD_TIMER;
}

/* With a timer interrupt to end it, this would be a WFI. */
void board_idle(void *context)
{
    (void)context;
}

void board_main(void)
{
    static npu_controller controller;
    controller.base = BOARD_ARRAY;
    controller.budget = mailbox.budget;
    controller.clock = board_clock;
    controller.idle = board_idle;

    const npu_status status = example_run(&controller, mailbox.arguments);
    mailbox.status = (uint32_t)status;
    mailbox.line = controller.line;
    mailbox.address = controller.address;
    mailbox.value = (uint32_t)controller.value;
    if (status != NPU_OK && mailbox.recovers) {
        mailbox.recovery_status = (uint32_t)example_recover(&controller);
    }
}
