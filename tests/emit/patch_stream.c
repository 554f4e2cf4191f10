/* Builds examples/pingpong.mlir for the loader table, and prints its table and its patched words. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "seq.h"

int main(void)
{
    static uint32_t words[1024], before[1024];
    npu_txn txn = {.words = words, .capacity = 8};
    npu_patch_entry table[8], too_short[7];
    size_t count = 1;
    assert(seq_txn(&txn, 7) == NPU_ERR_CAPACITY);
    assert(npu_patch_table(&txn, table, 8, &count) == NPU_ERR_BAD_STREAM && count == 0);
    txn.capacity = 1024;
    assert(seq_txn(&txn, 7) == NPU_OK);
    assert(npu_patch_table(&txn, NULL, 0, &count) == NPU_OK && count == 8);
    assert(npu_patch_table(&txn, too_short, 7, &count) == NPU_ERR_CAPACITY && count == 8);
    assert(npu_patch_table(&txn, table, 8, &count) == NPU_OK && count == 8);

    /* The last entry has the offset 6144. */
    const uint64_t end = 0xFFFF80000000U - 6144U;
    const uint64_t good[] = {0x7F037FFFFC00U, 0x123456789ABCU}, highest[] = {end - 4, 0};
    const uint64_t odd[] = {2, 0}, too_high[] = {end, 0}, wrapping[] = {UINT64_MAX - 3, 0};
    const size_t length = txn.length, cut = table[7].position / 4 + 2;
    memcpy(before, words, sizeof words);
    assert(npu_apply_patches(words, length, table, 8, good, 1) == NPU_ERR_BAD_BUFFER);
    assert(npu_apply_patches(words, length, table, 8, odd, 2) == NPU_ERR_MISALIGNED);
    assert(npu_apply_patches(words, length, table, 8, too_high, 2) == NPU_ERR_OFFSET_RANGE);
    assert(npu_apply_patches(words, length, table, 8, wrapping, 2) == NPU_ERR_OFFSET_RANGE);
    assert(npu_apply_patches(words, cut, table, 8, good, 2) == NPU_ERR_BAD_PATCH);
    assert(memcmp(before, words, sizeof words) == 0);

    assert(npu_apply_patches(words, length, table, 8, highest, 2) == NPU_OK);
    assert(npu_apply_patches(words, length, table, 8, good, 2) == NPU_OK);
    assert(npu_patch_table(&txn, NULL, 0, &count) == NPU_ERR_BAD_PATCH);
    fwrite(table, sizeof table, 1, stdout);
    fwrite(words, 4, length, stdout);
    return 0;
}
