/* Coroutines as POSIX threads, each of which runs only while its caller waits. */
#define _XOPEN_SOURCE 700

#include "coroutine.h"

#ifdef COROUTINE_THREADS

#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdlib.h>

struct coroutine {
    void (*body)(void *);
    void *argument;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t handed_over;
    bool has_turn, is_deleted;
    jmp_buf end;
};

static void set_turn(coroutine *c, bool has_turn)
{
    pthread_mutex_lock(&c->mutex);
    c->has_turn = has_turn;
    pthread_mutex_unlock(&c->mutex);
    pthread_cond_broadcast(&c->handed_over);
}

static void await_turn(coroutine *c, bool has_turn)
{
    pthread_mutex_lock(&c->mutex);
    while (c->has_turn != has_turn) {
        pthread_cond_wait(&c->handed_over, &c->mutex);
    }
    pthread_mutex_unlock(&c->mutex);
}

static void await_resume(coroutine *c)
{
    await_turn(c, true);
    if (c->is_deleted) {
        longjmp(c->end, 1);
    }
}

static void *start(void *handle)
{
    coroutine *c = handle;
    if (setjmp(c->end) == 0) {
        await_resume(c);
        c->body(c->argument);
    }
    return NULL;
}

coroutine *coroutine_new(void (*body)(void *), void *argument)
{
    coroutine *c = malloc(sizeof *c);
    pthread_attr_t attributes;
    if (c == NULL || pthread_attr_init(&attributes) != 0) {
        free(c);
        return NULL;
    }
    *c = (coroutine){.body = body,
                     .argument = argument,
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .handed_over = PTHREAD_COND_INITIALIZER};
    if (pthread_attr_setstacksize(&attributes, STACK_BYTES) != 0 ||
        pthread_create(&c->thread, &attributes, start, c) != 0) {
        free(c);
        c = NULL;
    }
    pthread_attr_destroy(&attributes);
    return c;
}

void coroutine_resume(coroutine *c)
{
    set_turn(c, true);
    await_turn(c, false);
}

void coroutine_yield(coroutine *c)
{
    set_turn(c, false);
    await_resume(c);
}

void coroutine_delete(coroutine *c)
{
    c->is_deleted = true;
    set_turn(c, true);
    pthread_join(c->thread, NULL);
    pthread_cond_destroy(&c->handed_over);
    pthread_mutex_destroy(&c->mutex);
    free(c);
}

#endif
