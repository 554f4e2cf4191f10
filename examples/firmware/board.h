/* The board that the example images are built for. Change this file and board.ld for yours. */
#ifndef BOARD_H
#define BOARD_H

#include "npu_controller.h"

#define BOARD_ARRAY 0x40000000U /* tile (0, 0) */
#define BOARD_TIMER 0x30000000U /* a 32-bit counter that rises */

/* How a host asks for one call. It fills in the first three before it starts the controller. */
typedef struct {
    uint64_t arguments[8];
    uint32_t budget;
    uint32_t recovers; /* after a failure, call NAME_recover() too */

    uint32_t status, line, address, value;
    uint32_t recovery_status;
} board_mailbox;

/* Each example has these two. */
npu_status example_run(npu_controller *controller, const volatile uint64_t *arguments);
npu_status example_recover(npu_controller *controller);

void board_idle(void *context);
void board_main(void);

#endif
