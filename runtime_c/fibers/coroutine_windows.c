/* Coroutines as the fibers of Windows. */
#include "coroutine.h"

#ifdef COROUTINE_WINDOWS

#include <stdlib.h>
#include <windows.h>

struct coroutine {
    void (*body)(void *);
    void *argument, *own, *caller;
};

static void WINAPI start(void *handle)
{
    coroutine *c = handle;
    c->body(c->argument);
}

coroutine *coroutine_new(void (*body)(void *), void *argument)
{
    coroutine *c = calloc(1, sizeof *c);
    if (c != NULL && (IsThreadAFiber() || ConvertThreadToFiber(NULL) != NULL)) {
        *c = (coroutine){body, argument, CreateFiberEx(0, STACK_BYTES, 0, start, c), NULL};
        if (c->own != NULL) {
            return c;
        }
    }
    free(c);
    return NULL;
}

void coroutine_resume(coroutine *c)
{
    c->caller = GetCurrentFiber();
    SwitchToFiber(c->own);
}

void coroutine_yield(coroutine *c)
{
    SwitchToFiber(c->caller);
}

void coroutine_delete(coroutine *c)
{
    DeleteFiber(c->own);
    free(c);
}

#endif
