/* Calls a user's C kernel so that a crash, exit() or Ctrl-C returns to the caller. This file is
 * compiled once for each signature, which signature.h gives as the macro CALL. */
#define _XOPEN_SOURCE 700

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <unistd.h>

#include "signature.h"

/* Unlike atexit(), these let a handler be the first to run, and be taken away again. Other C
 * libraries do not promise that, nor that a handler may jump out; exits.c stands in there. */
#ifdef __GLIBC__
int __cxa_atexit(void (*handler)(void *), void *argument, void *owner);
void __cxa_finalize(void *owner);
#else
#define __cxa_atexit(handler, argument, owner) (void)(handler)
#define __cxa_finalize(owner)
#endif

enum { HAS_EXITED = -1 };
static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGINT};
enum { SIGNAL_COUNT = sizeof signals / sizeof *signals };

static struct sigaction previous[SIGNAL_COUNT];
static char handler_stack[1 << 17]; /* The kernel may have used up its own. */
static sigjmp_buf way_back;
static pthread_t caller;
static pid_t process;
static volatile sig_atomic_t caught, is_in_kernel;

static void restore_handlers(void)
{
    for (int k = 0; k < SIGNAL_COUNT; k++) {
        sigaction(signals[k], &previous[k], NULL);
    }
}

static void leave_kernel(int number)
{
    if (pthread_equal(pthread_self(), caller)) {
        caught = number;
        if (is_in_kernel) {
            is_in_kernel = 0;
            siglongjmp(way_back, 1);
        }
    } else if (number == SIGINT) {
        pthread_kill(caller, number);
    } else { /* Another thread has crashed, and there is no way back from that. */
        restore_handlers();
        raise(number);
    }
}

static void leave_exit(void *unused)
{
    (void)unused;
    if (is_in_kernel && pthread_equal(pthread_self(), caller) && getpid() == process) {
        leave_kernel(HAS_EXITED);
    }
}

static void install_handlers(void)
{
    struct sigaction action = {.sa_handler = leave_kernel, .sa_flags = SA_ONSTACK};
    sigemptyset(&action.sa_mask);
    for (int k = 0; k < SIGNAL_COUNT; k++) {
        sigaction(signals[k], NULL, &previous[k]);
        if (previous[k].sa_handler != SIG_IGN) {
            sigaction(signals[k], &action, NULL);
        }
    }
}

/* `values` has the address of each argument, and then that of the result. Returns the signal that
 * has stopped the kernel, HAS_EXITED, or 0. Calls must not overlap: handlers are the process's. */
int npu_call_kernel(void (*kernel)(void), void *const *values)
{
    const stack_t own = {.ss_sp = handler_stack, .ss_size = sizeof handler_stack};
    stack_t previous_stack;
    caught = 0;
    caller = pthread_self();
    process = getpid();
    __cxa_atexit(leave_exit, NULL, &process);
    sigaltstack(&own, &previous_stack);
    install_handlers();
    if (sigsetjmp(way_back, 1) == 0) {
        is_in_kernel = 1;
        if (!caught) {
            CALL(kernel, values);
        }
        is_in_kernel = 0;
    }
    restore_handlers();
    sigaltstack(&previous_stack, NULL);
    __cxa_finalize(&process);
    return caught;
}
