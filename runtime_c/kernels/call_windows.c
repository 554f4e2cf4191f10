/* Takes the place of call.c on Windows. There ctypes catches a crash, so only abort() is left. */
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>

#include "signature.h"

static jmp_buf way_back;

static void leave_kernel(int number)
{
    longjmp(way_back, number);
}

__declspec(dllexport) int npu_call_kernel(void (*kernel)(void), void *const *values)
{
    void (*const previous)(int) = signal(SIGABRT, leave_kernel);
    if (setjmp(way_back) != 0) {
        signal(SIGABRT, previous);
        return SIGABRT;
    }
    CALL(kernel, values);
    signal(SIGABRT, previous);
    return 0;
}
