/* A call that has a stack of its own, and takes turns with its caller. The two never run at once,
 * so the system's scheduler has no say in the result. */
#pragma once

/* Threads serve on any POSIX system, but take far longer to switch than stacks do. */
#if defined(_WIN32)
#define COROUTINE_WINDOWS
#elif defined(__x86_64__) && defined(__LP64__) && defined(__ELF__) && !defined(COROUTINE_THREADS)
#define COROUTINE_X86_64
#elif !defined(COROUTINE_THREADS)
#define COROUTINE_THREADS
#endif

enum { STACK_BYTES = 8 << 20 };

typedef struct coroutine coroutine;

/* The body starts at the first resume, and must not return. Failure gives NULL. */
coroutine *coroutine_new(void (*body)(void *argument), void *argument);
/* Runs the body up to its next yield. Only the thread that has made the coroutine may call this. */
void coroutine_resume(coroutine *c);
void coroutine_yield(coroutine *c);
/* Abandons the body where it stands. No thread outlasts this call. */
void coroutine_delete(coroutine *c);
