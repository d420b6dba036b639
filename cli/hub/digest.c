// As FIPS 180-4 defines them. libcurl has no hashes to offer, and which library it has them from
// differs between systems.
#include "digest.h"

#include <string.h>

static uint32_t rotate_right(uint32_t word, int bits) {
    return word >> bits | word << (32 - bits);
}

static uint32_t choose(uint32_t x, uint32_t y, uint32_t z) {
    return (x & y) ^ (~x & z);
}

static uint32_t majority(uint32_t x, uint32_t y, uint32_t z) {
    return (x & y) ^ (x & z) ^ (y & z);
}

static void compress_sha1(uint32_t *state, uint32_t *schedule) {
    static const uint32_t constants[] = {0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6};
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    for (int t = 0; t < 80; t++) {
        uint32_t *w = schedule + t;
        if (t >= 16)
            *w = rotate_right(w[-3] ^ w[-8] ^ w[-14] ^ w[-16], 31);
        uint32_t mixed = t < 20 ? choose(b, c, d) : t / 20 == 2 ? majority(b, c, d) : b ^ c ^ d;
        uint32_t sum = rotate_right(a, 27) + mixed + e + constants[t / 20] + *w;
        e = d, d = c, c = rotate_right(b, 2), b = a, a = sum;
    }
    const uint32_t last[] = {a, b, c, d, e};
    for (int i = 0; i < 5; i++)
        state[i] += last[i];
}

static void compress_sha256(uint32_t *state, uint32_t *schedule) {
    static const uint32_t constants[] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
        0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
        0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
        0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
        0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
        0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
        0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
        0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
        0xc67178f2};
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (int t = 0; t < 64; t++) {
        uint32_t *w = schedule + t;
        if (t >= 16)
            *w = w[-16] + (rotate_right(w[-15], 7) ^ rotate_right(w[-15], 18) ^ w[-15] >> 3) +
                 w[-7] + (rotate_right(w[-2], 17) ^ rotate_right(w[-2], 19) ^ w[-2] >> 10);
        uint32_t first = h + (rotate_right(e, 6) ^ rotate_right(e, 11) ^ rotate_right(e, 25)) +
                         choose(e, f, g) + constants[t] + *w;
        uint32_t second =
            (rotate_right(a, 2) ^ rotate_right(a, 13) ^ rotate_right(a, 22)) + majority(a, b, c);
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    const uint32_t last[] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++)
        state[i] += last[i];
}

static void compress(digest *self) {
    uint32_t schedule[80];
    for (int t = 0; t < 16; t++) {
        const uint8_t *bytes = self->block + 4 * t;
        schedule[t] = (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 |
                      (uint32_t)bytes[2] << 8 | bytes[3];
    }
    (self->kind == DIGEST_SHA1 ? compress_sha1 : compress_sha256)(self->state, schedule);
}

digest digest_start(digest_kind kind) {
    if (kind == DIGEST_SHA1)
        return (digest){kind, {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
    return (digest){kind,
                    {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c,
                     0x1f83d9ab, 0x5be0cd19}};
}

void digest_add(digest *self, const void *data, size_t bytes) {
    for (size_t done = 0, taken; done < bytes; done += taken) {
        size_t filled = self->bytes % sizeof self->block, room = sizeof self->block - filled;
        taken = bytes - done < room ? bytes - done : room;
        memcpy(self->block + filled, (const uint8_t *)data + done, taken);
        self->bytes += taken;
        if (taken == room)
            compress(self);
    }
}

words digest_finish(digest *self) {
    uint64_t bits = 8 * self->bytes;
    digest_add(self, "\x80", 1);
    while ((self->bytes + sizeof bits) % sizeof self->block)
        digest_add(self, "", 1);
    for (int shift = 56; shift >= 0; shift -= 8)
        digest_add(self, &(uint8_t){(uint8_t)(bits >> shift)}, 1);
    words result = {""};
    for (int i = 0; i < (self->kind == DIGEST_SHA1 ? 5 : 8); i++)
        string_append(result.string, sizeof result.string, "%08x", self->state[i]);
    return result;
}
