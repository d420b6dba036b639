// The hashes by which the hub names files: SHA-256, and for small ones Git's SHA-1.
#pragma once

#include "base/text.h"

typedef enum digest_kind { DIGEST_SHA1, DIGEST_SHA256 } digest_kind;

typedef struct digest {
    digest_kind kind;
    uint32_t state[8];
    uint8_t block[64];
    uint64_t bytes; // so far
} digest;

digest digest_start(digest_kind kind);
void digest_add(digest *self, const void *data, size_t bytes);
words digest_finish(digest *self); // in lower-case hexadecimal
