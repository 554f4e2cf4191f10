/* This is linked with a kernel's C file. It turns the other ways to end the process into exit(),
 * which is the only one that call.c can notice. */
_Noreturn void exit(int status);

#define AS_EXIT(name)                                                           \
    __attribute__((weak, visibility("hidden"))) _Noreturn void name(int status) \
    {                                                                           \
        exit(status);                                                           \
    }

AS_EXIT(_exit)
AS_EXIT(_Exit)
AS_EXIT(quick_exit)
