/* The baseline: the same two streams, appended op by op to an array that grows, with no checks. */
#include <stdlib.h>

#include "plain_builders.h"

static void append(word_array *array, const uint32_t *op, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (array->length == array->capacity) {
            array->capacity = array->capacity != 0 ? 2 * array->capacity : 16;
            array->words = realloc(array->words, array->capacity * sizeof *array->words);
            if (array->words == NULL) {
                abort();
            }
        }
        array->words[array->length++] = op[i];
    }
    array->words[2]++;
}

#define APPEND(array, ...)                           \
    do {                                             \
        const uint32_t op[] = {__VA_ARGS__};         \
        append(array, op, sizeof op / sizeof op[0]); \
    } while (0)

static word_array begin(void)
{
    word_array array = {0};
    APPEND(&array, 0x06040100, 0x108, UINT32_MAX, 0); /* counts itself up to no ops */
    return array;
}

static word_array finish(word_array array)
{
    array.words[3] = (uint32_t)array.length * 4;
    return array;
}

/* `dims` is descriptor words 3 to 6. */
static void descriptor(word_array *array, uint32_t column, uint32_t id, uint32_t length,
                       const uint32_t dims[4], uint32_t buffer, uint32_t offset)
{
    const uint32_t at = column << 25 | (0x1D000 + 0x20 * id);
    APPEND(array, 1, 0, at, 48, length, 0, 0, dims[0], 0xC0000000 | dims[1], 0x02000000 | dims[2],
           dims[3], 0x02000000);
    APPEND(array, 0x81, 48, 0, 0, 0, 0, at + 4, 0, buffer, 0, offset, 0);
}

static void push_with_token(word_array *array, uint32_t control, uint32_t id)
{
    APPEND(array, 3, 0, control, 0, 0xF00, 0x1F00, 28);
    APPEND(array, 0, 0, control + 4, 0, 0x80000000 | id, 24);
}

word_array plain_pingpong(uint32_t n)
{
    const uint32_t linear[4] = {0};
    word_array array = begin();
    for (uint32_t i = 0; i < n; i++) {
        descriptor(&array, 0, i % 2, 256, linear, 0, i * 1024);
        push_with_token(&array, 0x1D210, i % 2);
        if (i > 0) {
            APPEND(&array, 0x80, 16, 1, 0x10100);
        }
    }
    APPEND(&array, 0x80, 16, 1, 0x10100);
    return finish(array);
}

word_array plain_gemm(uint32_t m, uint32_t k, uint32_t n)
{
    const uint32_t nt = n / 256, band = n / 8;
    const uint32_t c_dims[4] = {16 << 20, 256 << 20 | (n / 2 - 1), 15, 0};
    const uint32_t dims[2][4] = {
        {32 << 20, 256 << 20 | (k / 2 - 1), 31, 0},
        {16 << 20, 64 << 20 | (n / 2 - 1), 32 * n - 1, (nt - 1) << 20 | 15},
    };
    word_array array = begin();
    for (uint32_t block = 0; block < m / 256; block++) {
        const uint32_t c_id = block % 2 * 2, ids[2] = {1, 2 - c_id};
        for (uint32_t column = 0; column < 8; column++) {
            const uint32_t tile = column << 25;
            const uint32_t offsets[2] = {block * k * 512, column * band * 2};
            descriptor(&array, column, c_id, band * 128, c_dims, 2, block * n * 512 + offsets[1]);
            push_with_token(&array, tile | 0x1D200, c_id);
            for (uint32_t in = 0; in < 2; in++) {
                descriptor(&array, column, ids[in], in ? k * 16 : k * 128, dims[in], in, offsets[in]);
                if (block >= 4) {
                    APPEND(&array, 4, 0, tile | (0x1D228 + 4 * in), 0, 0, 0x400000, 28);
                }
                APPEND(&array, 0, 0, tile | (0x1D214 + 8 * in), 0, (nt - 1) << 16 | ids[in], 24);
            }
        }
        for (uint32_t column = 0; column < 8; column++) {
            APPEND(&array, 0x80, 16, column << 16, 0x10100);
        }
    }
    return finish(array);
}
