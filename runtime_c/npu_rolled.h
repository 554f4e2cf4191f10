/* For emitted code only: tables in which ops that repeat are written once. */
#ifndef NPU_ROLLED_H
#define NPU_ROLLED_H

#include "npu_stream.h"

/* A rolled table is a series of parts, each of which starts with one of these two. */

/* The next `words` words are ops, and go into the stream as they are. */
#define NPU_OPS(words) 0, (words)
/* The stream's last `words` words are appended again, `copies` times. Each copy is the one before
 * it but for `groups` groups of changes, which follow. */
#define NPU_AGAIN(words, copies, groups) (copies), (words), (groups)

/* A group has the numbers to add, one for each copy or one for all, and then the words to add them
 * to, which count from the start of the copy. */
#define NPU_ADD(count) (count)
#define NPU_TO(count) (count)

/* Makes the changes of one copy, and returns the end of the groups. */
static inline const uint32_t *npu_change(uint32_t *restrict words, uint32_t copy,
                                         const uint32_t *restrict group, uint32_t groups)
{
    for (; groups > 0; groups--) {
        const uint32_t step = group[group[0] > 1 ? 1 + copy : 1];
        const uint32_t *word = group + group[0] + 2;
        group = word + word[-1];
        for (; group - word >= 4; word += 4) {
            words[word[0]] += step, words[word[1]] += step;
            words[word[2]] += step, words[word[3]] += step;
        }
        for (; word < group; word++) {
            words[*word] += step;
        }
    }
    return group;
}

static inline void npu_unroll(uint32_t *words, const uint32_t *part, const uint32_t *end)
{
    while (part < end) {
        const uint32_t copies = part[0], count = part[1], *const rest = part + 2;
        if (copies == 0) {
            npu_copy(words, rest, count);
            words += count;
            part = rest + count;
        }
        for (uint32_t copy = 0; copy < copies; copy++, words += count) {
            npu_copy(words, words - count, count);
            part = npu_change(words, copy, rest + 1, rest[0]);
        }
    }
}

/* Does as npu_append() does, for a table of `count` words that unrolls to `length`. */
NPU_HOT uint32_t *npu_append_rolled(npu_stream *stream, const uint32_t *table, size_t count,
                                    size_t length, uint32_t ops, uint32_t line)
{
    uint32_t *words = npu_reserve(stream, length, ops, line);
    if (words != NULL) {
        npu_unroll(words, table, table + count);
    }
    return words;
}

#endif
