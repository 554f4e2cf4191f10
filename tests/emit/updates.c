/* Holds NAME_update() to NAME_txn(), for a series of steps on standard input.
 *
 * The including file defines NAME, ARGUMENTS (of the array `a`), COUNT and MAX_WORDS. A step is a
 * letter and the scalars. For each, this prints the status, the length, the lines that are reported
 * as changed, and those that have changed. `device` gets only what is reported. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JOINED(name, suffix) name##suffix
#define OF(name, suffix) JOINED(name, suffix)
#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "step %d: %s\n", step, #condition), exit(1)))

static int step;

typedef struct {
    uint32_t *words, *device;
    size_t capacity;
} buffer;

/* The buffers have no slack, so that ASan sees any word beyond them. */
static buffer new_buffer(size_t capacity)
{
    const buffer made = {malloc(capacity * 4), malloc(capacity * 4), capacity};
    memset(made.words, 0xAB, capacity * 4);
    memset(made.device, 0xCD, capacity * 4);
    return made;
}

static void free_buffer(buffer old)
{
    free(old.words);
    free(old.device);
}

static void flush(const OF(NAME, _state) *state, buffer used, size_t bytes)
{
    size_t reported = 0, changed = 0, end = 0;
    for (size_t at = 0; at < bytes; at += 64) {
        const size_t size = bytes - at < 64 ? bytes - at : 64;
        changed += memcmp(used.words + at / 4, used.device + at / 4, size) != 0;
    }
    for (npu_range range = {0, 0}; OF(NAME, _changed)(state, &range);) {
        REQUIRE(range.size > 0 && range.offset % 64 == 0 && (range.offset > end || end == 0));
        end = range.offset + range.size;
        REQUIRE(end == bytes || (end < bytes && end % 64 == 0));
        memcpy(used.device + range.offset / 4, used.words + range.offset / 4, range.size);
        reported += (range.size + 63) / 64;
    }
    REQUIRE(memcmp(used.device, used.words, bytes) == 0);
    printf(" %zu %zu\n", reported, changed);
}

int main(int count, char **words)
{
    const size_t capacity = strtoul(words[count - 1], NULL, 10);
    buffer own = new_buffer(capacity), fresh = new_buffer(capacity);
    static OF(NAME, _state) state;
    npu_txn txn = {0};
    bool is_overwritten = false;
    char action;
    for (int64_t a[COUNT + 1]; scanf(" %c", &action) == 1; step++) {
        for (int k = 0; k != COUNT; k++) {
            REQUIRE(scanf("%" SCNd64, &a[k]) == 1);
        }
        npu_txn wanted = {0};
        (void)OF(NAME, _txn)(&wanted ARGUMENTS);
        REQUIRE(wanted.length <= MAX_WORDS);

        if (action == 'b') { /* another buffer */
            const buffer old = own;
            own = new_buffer(capacity);
            free_buffer(old);
        } else if (action == 'n') { /* a new npu_txn, which cannot know of an overwrite */
            state = is_overwritten ? (OF(NAME, _state)){0} : state;
            txn = (npu_txn){0};
        }
        txn.words = action == 'm' ? NULL : own.words; /* only measuring */
        txn.capacity = action == 'e' ? wanted.length                /* exactly enough */
                       : action == 's' ? wanted.length - 1          /* just too small */
                       : action == 't' ? (size_t)step % 6 : capacity; /* tiny */
        txn.capacity = txn.capacity < capacity ? txn.capacity : capacity;
        wanted.words = txn.words != NULL ? fresh.words : NULL;
        wanted.capacity = txn.capacity;
        const npu_status status = OF(NAME, _txn)(&wanted ARGUMENTS);

        uint32_t *const beyond = own.words + txn.capacity;
        const size_t spare = (capacity - txn.capacity) * 4;
        memcpy(fresh.words + txn.capacity, beyond, spare);
        REQUIRE(status == (action == 'o' ? OF(NAME, _txn)(&txn ARGUMENTS) /* overwriting */
                                         : OF(NAME, _update)(&txn, &state ARGUMENTS)));
        REQUIRE(txn.length == wanted.length && txn.check == wanted.check);
        REQUIRE(txn.line == wanted.line && txn.value == wanted.value);
        REQUIRE(memcmp(fresh.words + txn.capacity, beyond, spare) == 0);

        is_overwritten = action == 'o' || (action == 'm' && is_overwritten);
        printf("%s %zu", npu_status_name(status), txn.length);
        if (action == 'm' || action == 'o') {
            printf(" 0 0\n");
        } else {
            const size_t header = txn.capacity < 4 ? txn.capacity : 4;
            const size_t bytes = 4 * (status == NPU_OK ? txn.length : header);
            REQUIRE(memcmp(own.words, fresh.words, bytes) == 0);
            flush(&state, own, bytes);
        }
    }
    free_buffer(own);
    free_buffer(fresh);
    return 0;
}
