#ifndef PLAIN_BUILDERS_H
#define PLAIN_BUILDERS_H

#include <stddef.h>
#include <stdint.h>

/* The caller frees `words`. */
typedef struct {
    uint32_t *words;
    size_t length, capacity;
} word_array;

word_array plain_pingpong(uint32_t n);
word_array plain_gemm(uint32_t m, uint32_t k, uint32_t n);

#endif
