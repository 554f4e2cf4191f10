#include "board.h"
#include "pingpong.h"

npu_status example_run(npu_controller *controller, const volatile uint64_t *arguments)
{
    return pingpong_run(controller, arguments[0], arguments[1], (int32_t)arguments[2]);
}

npu_status example_recover(npu_controller *controller)
{
    return pingpong_recover(controller);
}
