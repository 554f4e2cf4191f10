#include "npu_fibers.h"

#include <stdlib.h>

#include "coroutine.h"
#include "npu_model_port.h"

typedef struct {
    coroutine *coroutine;
    npu_model_port port;
    npu_controller *controller;
    const int64_t *arguments;
    const npu_request *request;
    uint64_t answer;
} fiber;

static uint64_t ask(void *server, const npu_request *request)
{
    fiber *f = server;
    f->request = request;
    coroutine_yield(f->coroutine);
    return f->answer;
}

static void start(void *handle)
{
    fiber *f = handle;
    ask(f, &(npu_request){NPU_ASK_END, npu_fiber_main(f->controller, f->arguments), 0});
}

void *npu_fiber_new(npu_controller *controller, const int64_t *arguments)
{
    fiber *f = malloc(sizeof *f);
    if (f == NULL) {
        return NULL;
    }
    *f = (fiber){coroutine_new(start, f), {f, ask}, controller, arguments, NULL, 0};
    if (f->coroutine == NULL) {
        free(f);
        return NULL;
    }
    controller->context = &f->port;
    return f;
}

const npu_request *npu_fiber_resume(void *handle, uint64_t answer)
{
    fiber *f = handle;
    f->answer = answer;
    coroutine_resume(f->coroutine);
    return f->request;
}

void npu_fiber_delete(void *handle)
{
    coroutine_delete(((fiber *)handle)->coroutine);
    free(handle);
}
