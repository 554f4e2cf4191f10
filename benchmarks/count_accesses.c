/* Prints the register writes and reads of one ping-pong transfer, when no wait is needed. */
#include <stdio.h>

#include "npu_controller.h"

static unsigned long writes, reads;

/* The newest task runs at the first look, and all earlier ones have finished. */
static uint32_t status_word(void)
{
    static unsigned long seen;
    const bool is_new = seen != writes;
    seen = writes;
    reads++;
    return is_new ? 1U << 19 : 0;
}

#define NPU_PORT_H
#define npu_port_read(controller, address) status_word()
#define npu_port_write(controller, address, value) (writes++)
#define npu_port_barrier(controller) ((void)0)
#define npu_port_clock(controller, last) (last)
#define npu_port_idle(controller) ((void)0)
#include "pingpong.c"

int main(void)
{
    enum { TRANSFERS = 10000 };
    npu_controller controller = {.budget = 1};
    const npu_status status = pingpong_run(&controller, 0, TRANSFERS);
    printf("%.1f %.1f\n", (double)writes / TRANSFERS, (double)reads / TRANSFERS);
    return status != NPU_OK;
}
