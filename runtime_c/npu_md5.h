/* For npu_elf.h only: the MD5 digest (RFC 1321), which an instruction ELF has as its identity. */
#ifndef NPU_MD5_H
#define NPU_MD5_H

#include <stddef.h>
#include <stdint.h>

enum { NPU_MD5_WORDS = 4, NPU_MD5_BLOCK_WORDS = 16 };

static inline uint32_t npu_load_word(const uint8_t *at)
{
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static inline void npu_md5_block(uint32_t *digest, const uint32_t *block)
{
    /* Entry i is the whole part of 2^32 * |sin(i + 1)|. */
    static const uint32_t sines[64] = {
        0xD76AA478U, 0xE8C7B756U, 0x242070DBU, 0xC1BDCEEEU, 0xF57C0FAFU, 0x4787C62AU, 0xA8304613U,
        0xFD469501U, 0x698098D8U, 0x8B44F7AFU, 0xFFFF5BB1U, 0x895CD7BEU, 0x6B901122U, 0xFD987193U,
        0xA679438EU, 0x49B40821U, 0xF61E2562U, 0xC040B340U, 0x265E5A51U, 0xE9B6C7AAU, 0xD62F105DU,
        0x02441453U, 0xD8A1E681U, 0xE7D3FBC8U, 0x21E1CDE6U, 0xC33707D6U, 0xF4D50D87U, 0x455A14EDU,
        0xA9E3E905U, 0xFCEFA3F8U, 0x676F02D9U, 0x8D2A4C8AU, 0xFFFA3942U, 0x8771F681U, 0x6D9D6122U,
        0xFDE5380CU, 0xA4BEEA44U, 0x4BDECFA9U, 0xF6BB4B60U, 0xBEBFBC70U, 0x289B7EC6U, 0xEAA127FAU,
        0xD4EF3085U, 0x04881D05U, 0xD9D4D039U, 0xE6DB99E5U, 0x1FA27CF8U, 0xC4AC5665U, 0xF4292244U,
        0x432AFF97U, 0xAB9423A7U, 0xFC93A039U, 0x655B59C3U, 0x8F0CCC92U, 0xFFEFF47DU, 0x85845DD1U,
        0x6FA87E4FU, 0xFE2CE6E0U, 0xA3014314U, 0x4E0811A1U, 0xF7537E82U, 0xBD3AF235U, 0x2AD7D2BBU,
        0xEB86D391U,
    };
    static const uint8_t turns[4][4] = {
        {7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21},
    };
    uint32_t a = digest[0], b = digest[1], c = digest[2], d = digest[3];
    for (uint32_t step = 0; step < 64U; step++) {
        uint32_t mixed, word;
        switch (step / 16U) {
        case 0: mixed = (b & c) | (~b & d), word = step; break;
        case 1: mixed = (b & d) | (c & ~d), word = 5U * step + 1U; break;
        case 2: mixed = b ^ c ^ d, word = 3U * step + 5U; break;
        default: mixed = c ^ (b | ~d), word = 7U * step; break;
        }
        const uint32_t sum = a + mixed + block[word % NPU_MD5_BLOCK_WORDS] + sines[step];
        const uint32_t turn = turns[step / 16U][step % 4U];
        a = d, d = c, c = b;
        b += sum << turn | sum >> (32U - turn);
    }
    digest[0] += a, digest[1] += b, digest[2] += c, digest[3] += d;
}

/* The message has so many words. The digest is four little-endian words. */
static inline void npu_md5(const uint8_t *message, size_t words, uint32_t *digest)
{
    digest[0] = 0x67452301U, digest[1] = 0xEFCDAB89U;
    digest[2] = 0x98BADCFEU, digest[3] = 0x10325476U;
    /* A one bit and zeros follow the message, and its length in bits ends the last block. */
    for (size_t first = 0; first < words + 3U; first += NPU_MD5_BLOCK_WORDS) {
        uint32_t block[NPU_MD5_BLOCK_WORDS];
        for (size_t k = 0; k < NPU_MD5_BLOCK_WORDS; k++) {
            const size_t at = first + k;
            block[k] = at < words ? npu_load_word(&message[4U * at]) : at == words ? 0x80U : 0U;
        }
        if (first + NPU_MD5_BLOCK_WORDS >= words + 3U) {
            block[14] = (uint32_t)(words << 5);
            block[15] = (uint32_t)(words >> 27);
        }
        npu_md5_block(digest, block);
    }
}

#endif
