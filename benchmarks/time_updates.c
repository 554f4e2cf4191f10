/* For each workload, prints its name, its words, the lines that one update changes, and the best
 * microseconds of the update, of listing its changes, of a full build and of a memcpy of the stream.
 * They take turns, so that a change of clock speed meets them all. */
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "decode.h"
#include "gemm.h"
#include "pingpong.h"

enum { CAPACITY = 1 << 17, ROUNDS = 100, CALLS = 20 };
typedef enum { UPDATE, LIST, BUILD, COPY, JOBS } job;

static _Alignas(4096) uint32_t stream[CAPACITY], original[CAPACITY];
static void *(*volatile copy)(void *, const void *, size_t) = memcpy;

static double now_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

/* Defines a function that does one job. It returns the status, or for LIST the lines. */
#define WORKLOAD(name, ...)                                                  \
    static size_t name(job what, npu_txn *txn, int call)                     \
    {                                                                        \
        static name##_state state;                                           \
        size_t lines = 0;                                                    \
        if (what != LIST) {                                                  \
            return what == UPDATE ? name##_update(txn, &state, __VA_ARGS__)  \
                                  : name##_txn(txn, __VA_ARGS__);            \
        }                                                                    \
        for (npu_range range = {0, 0}; name##_changed(&state, &range);) {    \
            lines += (range.size + 63) / 64;                                 \
        }                                                                    \
        return lines;                                                        \
    }

WORKLOAD(decode, 500 + call)
WORKLOAD(pingpong, 1024 + call)
WORKLOAD(gemm, 4096, 4096 - 64 * call, 4096)

static int measure(const char *name, size_t (*work)(job, npu_txn *, int))
{
    npu_txn txn = {.words = stream, .capacity = CAPACITY};
    npu_txn fresh = {.words = original, .capacity = CAPACITY};
    if (work(UPDATE, &txn, 0) || work(UPDATE, &txn, 1) || work(BUILD, &fresh, 1) ||
        txn.length != fresh.length || memcmp(stream, original, txn.length * sizeof *stream)) {
        fprintf(stderr, "%s: the update and the build disagree\n", name);
        return 1;
    }
    const size_t lines = work(LIST, &txn, 0), words = txn.length;

    double best[JOBS] = {1e9, 1e9, 1e9, 1e9};
    for (int turn = 0; turn < JOBS * ROUNDS; turn++) {
        const job what = (job)(turn % JOBS);
        if (what == UPDATE) {
            (void)work(UPDATE, &txn, CALLS); /* This one builds in full. */
        }
        const double start = now_us();
        for (int call = 0; call < CALLS; call++) {
            if (what == COPY) {
                copy(stream, original, words * sizeof *stream);
            } else {
                (void)work(what, &txn, call);
            }
        }
        const double each = (now_us() - start) / CALLS;
        best[what] = each < best[what] ? each : best[what];
    }
    printf("%s %zu %zu %f %f %f %f\n", name, words, lines, best[UPDATE], best[LIST], best[BUILD],
           best[COPY]);
    return 0;
}

int main(void)
{
    return measure("decode", decode) | measure("pingpong", pingpong) | measure("gemm", gemm);
}
