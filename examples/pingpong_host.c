/* Builds the stream of pingpong.mlir and saves it: host BLOCKS FILE */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "pingpong.h"

static uint32_t words[1 << 18];

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: %s BLOCKS FILE\n", argv[0]);
        return 2;
    }

    npu_txn txn = {.words = words, .capacity = sizeof words / sizeof words[0]};
    const npu_status status = pingpong_txn(&txn, atoi(argv[1]));
    if (status != NPU_OK) {
        fprintf(stderr, "pingpong.mlir:%" PRIu32 ": %s: %s (the value is %" PRId64 ")\n", txn.line,
                npu_status_name(status), txn.check, txn.value);
        return 1;
    }

    FILE *file = fopen(argv[2], "wb");
    if (file == NULL || fwrite(words, sizeof words[0], txn.length, file) != txn.length ||
        fclose(file) != 0) {
        perror(argv[2]);
        return 1;
    }
    printf("%s blocks: %zu words\n", argv[1], txn.length);
    return 0;
}
