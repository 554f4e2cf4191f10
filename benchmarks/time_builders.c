/* For each workload, prints its name, its words, and the best microseconds of our builder, of a
 * memcpy of the same words, and of the plain builder, if any. The three take turns, so that a change of
 * clock speed meets them all. */
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "decode.h"
#include "gemm.h"
#include "pingpong.h"
#include "plain_builders.h"

enum { CAPACITY = 1 << 17, ROUNDS = 400, CALLS = 20 };

static _Alignas(4096) uint32_t stream[CAPACITY], original[CAPACITY];
static void *(*volatile copy)(void *, const void *, size_t) = memcpy;

static double now_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static int measure(const char *name, npu_status (*ours)(npu_txn *), word_array (*plain)(void))
{
    npu_txn txn = {.words = stream, .capacity = CAPACITY};
    const word_array wanted = plain ? plain() : (word_array){0};
    int is_wrong = ours(&txn) != NPU_OK;
    const size_t bytes = txn.length * sizeof *stream;
#ifndef OTHER_IDS /* The plain builder reuses ids as mlir-aie does. */
    is_wrong |= plain && (txn.length != wanted.length || memcmp(stream, wanted.words, bytes));
#endif
    if (is_wrong) {
        fprintf(stderr, "%s: the two builders disagree\n", name);
        return 1;
    }
    memcpy(original, stream, bytes);
    free(wanted.words);

    double best[3] = {1e9, 1e9, 1e9};
    for (int turn = 0; turn < 3 * ROUNDS; turn++) {
        const int who = turn % 3;
        const double start = now_us();
        for (int call = 0; call < CALLS; call++) {
            if (who == 0) {
                (void)ours(&txn);
            } else if (who == 1) {
                copy(stream, original, bytes);
            } else if (plain) {
                free(plain().words);
            }
        }
        const double each = (now_us() - start) / CALLS;
        best[who] = each < best[who] ? each : best[who];
    }
    printf("%s %zu %f %f %f\n", name, txn.length, best[0], best[1], plain ? best[2] : 0);
    return 0;
}

static npu_status our_pingpong(npu_txn *txn) { return pingpong_txn(txn, 1024); }
static npu_status our_gemm(npu_txn *txn) { return gemm_txn(txn, 4096, 4096, 4096); }
static npu_status our_decode(npu_txn *txn) { return decode_txn(txn, 2048); }
static word_array their_pingpong(void) { return plain_pingpong(1024); }
static word_array their_gemm(void) { return plain_gemm(4096, 4096, 4096); }

int main(void)
{
    return measure("pingpong", our_pingpong, their_pingpong) |
           measure("gemm", our_gemm, their_gemm) | measure("decode", our_decode, NULL);
}
