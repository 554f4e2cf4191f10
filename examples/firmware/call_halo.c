#include "board.h"
#include "halo.h"

npu_status example_run(npu_controller *controller, const volatile uint64_t *arguments)
{
    /* Each of the six controllers runs this same image. Nothing else uses memtile (0, 1). */
    controller->id = (uint32_t)arguments[3];
    controller->shared = 1U << 20;
    return halo_run(controller, arguments[0], arguments[1], (int32_t)arguments[2]);
}

npu_status example_recover(npu_controller *controller)
{
    return halo_recover(controller);
}
