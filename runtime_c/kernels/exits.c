/* This is linked with a kernel's C file. It turns each way to end the process into one that the
 * caller notices: exit() with the GNU C library, and otherwise abort(). */
#include <stdint.h> /* It defines __GLIBC__, and declares none of these functions. */

_Noreturn void abort(void);

#ifdef _WIN32
#define WITHIN_LIBRARY
#else
#define WITHIN_LIBRARY __attribute__((weak, visibility("hidden")))
#endif

#define REDIRECT(name)                             \
    WITHIN_LIBRARY _Noreturn void name(int status) \
    {                                              \
        END(status);                               \
    }

#ifdef __GLIBC__
_Noreturn void exit(int status);
#define END(status) exit(status)
#else
#define END(status) (void)(status), abort()
REDIRECT(exit)
#endif
REDIRECT(_exit)
REDIRECT(_Exit)
REDIRECT(quick_exit)
