#define _XOPEN_SOURCE 600

#include "npu_fibers.h"

#include <stdlib.h>
#include <ucontext.h>

#include "npu_model_port.h"

enum { STACK_BYTES = 8 << 20 };

typedef struct {
    ucontext_t own, caller;
    npu_model_port port;
    npu_controller *controller;
    const int64_t *arguments;
    const npu_request *request;
    uint64_t answer;
    void *stack;
} fiber;

static uint64_t ask(void *server, const npu_request *request)
{
    fiber *f = server;
    f->request = request;
    swapcontext(&f->own, &f->caller);
    return f->answer;
}

/* makecontext() passes only integers of an int's size. */
static void start(unsigned high, unsigned low)
{
    fiber *f = (fiber *)(uintptr_t)((uint64_t)high << 32 | low);
    ask(f, &(npu_request){NPU_ASK_END, npu_fiber_main(f->controller, f->arguments), 0});
}

static bool prepare(fiber *f)
{
    if (f->stack == NULL || getcontext(&f->own) != 0) {
        return false;
    }
    const uint64_t address = (uintptr_t)f;
    f->own.uc_stack.ss_sp = f->stack;
    f->own.uc_stack.ss_size = STACK_BYTES;
    makecontext(&f->own, (void (*)(void))start, 2, (unsigned)(address >> 32), (unsigned)address);
    return true;
}

void *npu_fiber_new(npu_controller *controller, const int64_t *arguments)
{
    fiber *f = calloc(1, sizeof *f);
    if (f == NULL) {
        return NULL;
    }
    f->port = (npu_model_port){f, ask};
    f->controller = controller;
    f->arguments = arguments;
    f->stack = malloc(STACK_BYTES);
    controller->context = &f->port;
    if (!prepare(f)) {
        npu_fiber_delete(f);
        return NULL;
    }
    return f;
}

const npu_request *npu_fiber_resume(void *handle, uint64_t answer)
{
    fiber *f = handle;
    f->answer = answer;
    swapcontext(&f->caller, &f->own);
    return f->request;
}

void npu_fiber_delete(void *handle)
{
    free(((fiber *)handle)->stack);
    free(handle);
}
