/* Runs each controller's call of the firmware on a stack of its own, from one request to the next.
 * This is linked with the firmware. The model, and all that it calls, stays on the main stack. */
#ifndef NPU_FIBERS_H
#define NPU_FIBERS_H

#include "npu_controller.h"
#include "npu_requests.h"

/* Calls NAME_run(). */
npu_status npu_fiber_main(npu_controller *controller, const int64_t *arguments);

/* Sets the controller's context. Both arguments must outlast the fiber. Failure gives NULL. */
void *npu_fiber_new(npu_controller *controller, const int64_t *arguments);
/* Answers the last request, which must not be NPU_ASK_END, and runs the fiber up to the next. */
const npu_request *npu_fiber_resume(void *fiber, uint64_t answer);
/* A fiber may be deleted at any point, since firmware holds nothing to release. */
void npu_fiber_delete(void *fiber);

#endif
