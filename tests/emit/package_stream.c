/* Reads a stream, and prints its ELF. Each buffer has the exact size, for the sanitizers' sake.
 * With "damage", it instead packages the stream with each word changed, and cut off at each word. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "npu_elf.h"

static npu_status package(const uint32_t *words, size_t length, FILE *out)
{
    npu_txn txn = {.words = malloc(4 * length), .capacity = length, .length = length};
    memcpy(txn.words, words, 4 * length);
    size_t size = 1, again = 0, count = 0;
    const npu_status status = npu_write_elf(&txn, NULL, 0, &size);
    if (status == NPU_OK) {
        unsigned char *room = malloc(size + 1), *odd = room + 1;
        memset(odd, 0xA5, size);
        assert(npu_write_elf(&txn, odd, size - 1, &again) == NPU_ERR_CAPACITY);
        assert(again == size && odd[0] == 0xA5);
        assert(npu_write_elf(&txn, odd, size, &again) == NPU_OK && again == size);
        assert(out == NULL || fwrite(odd, 1, size, out) == size);
        free(room);
    } else {
        assert(size == 0);
    }
    assert(npu_patch_table(&txn, NULL, 0, &count) == NPU_OK || count == 0);
    assert(memcmp(txn.words, words, 4 * length) == 0);
    free(txn.words);
    return status;
}

static void damage(uint32_t *words, size_t length)
{
    static const uint32_t values[] = {0, 1, 6, 10, 16, 20, 0x81, 0x1D000, 0xFFFFFFFC, 0xFFFFFFFF};
    for (size_t at = 0; at < length; at++) {
        const uint32_t word = words[at];
        for (size_t k = 0; k < sizeof values / sizeof *values; k++) {
            words[at] = values[k];
            puts(npu_status_name(package(words, length, NULL)));
        }
        words[at] = word;
    }
    for (; length > 0; length--) {
        words[3] = 4 * (uint32_t)length;
        puts(npu_status_name(package(words, length, NULL)));
    }
}

int main(int count, char **arguments)
{
    static uint32_t words[1 << 20];
    const size_t length = fread(words, 4, sizeof words / 4, stdin);
    if (count > 1 && strcmp(arguments[1], "damage") == 0) {
        damage(words, length);
        return 0;
    }
    return (int)package(words, length, stdout);
}
