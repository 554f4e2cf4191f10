/* Coroutines that switch stacks themselves, by the System V calling convention. */
#include "coroutine.h"

#ifdef COROUTINE_X86_64

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

/* What switch_stacks() leaves on top of a stack. */
typedef struct {
    uint64_t saved_registers[6];
    void (*return_address)(void *);
} frame;

struct coroutine {
    void *argument;
    frame *own, *caller;
    _Alignas(16) char stack[STACK_BYTES];
    frame first;
    void *no_caller; /* the body's return address */
};

_Static_assert(offsetof(coroutine, no_caller) % 16 == 8, "a call leaves the stack so aligned");

/* A body that starts finds `argument` as its first parameter. */
void switch_stacks(frame **from, frame *to, void *argument);
__asm__(".pushsection .text\n"
        ".globl switch_stacks\n"
        ".hidden switch_stacks\n"
        "switch_stacks:\n"
        "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi)\n"
        "mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "mov %rdx, %rdi\n"
        "ret\n"
        ".popsection");

coroutine *coroutine_new(void (*body)(void *), void *argument)
{
    coroutine *c = malloc(sizeof *c);
    if (c != NULL) {
        c->argument = argument;
        c->own = &c->first;
        c->first = (frame){.return_address = body};
        c->no_caller = NULL;
    }
    return c;
}

void coroutine_resume(coroutine *c)
{
    switch_stacks(&c->caller, c->own, c->argument);
}

void coroutine_yield(coroutine *c)
{
    switch_stacks(&c->own, c->caller, NULL);
}

void coroutine_delete(coroutine *c)
{
    free(c);
}

#endif
