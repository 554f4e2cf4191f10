#include "board.h"
#include "gemm.h"

npu_status example_run(npu_controller *controller, const volatile uint64_t *arguments)
{
    return gemm_run(controller, arguments[0], arguments[1], arguments[2], (int32_t)arguments[3],
                    (int32_t)arguments[4], (int32_t)arguments[5]);
}

npu_status example_recover(npu_controller *controller)
{
    return gemm_recover(controller);
}
