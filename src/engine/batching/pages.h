// Who holds which page of a pool, and what it contains. This is only the bookkeeping.
//
// A page that nobody holds keeps its key until it is taken for something else, so a later text that
// begins alike can find it. Those with no key are taken first, and then the longest unused.
#pragma once

#include "base/error.h"

enum { PAGE_TOKENS = 16, MOST_PAGES = 1 << 22, NO_PAGE = -1 };

// Keys are compared whole, so no collision of hashes can give a text another's pages.
typedef struct page_key {
    uint64_t prefix; // the serial of the page before, which stands for all earlier tokens
    int32_t tokens[PAGE_TOKENS];
} page_key;

// The prefixes of first pages. LongRoPE gives a long text other keys from its start.
enum { PREFIX_OF_SHORT_TEXT, PREFIX_OF_LONG_TEXT };

typedef struct page_entry {
    page_key key;
    uint64_t serial; // never used again; 0 if it has no key
    int32_t holders;
    int32_t next_in_bucket;
    int32_t older, newer; // among those that nobody holds
} page_entry;

typedef struct page_pool {
    int32_t count;
    int32_t held, cached; // the second have a key and no holder
    page_entry *entries;  // and one more, which closes the ring of those that nobody holds
    int32_t *buckets;     // [count]
    uint64_t last_serial, hash_seed;
} page_pool;

// Close it even after a failure.
assay_status page_pool_open(page_pool *self, int64_t count, assay_error *error);
void page_pool_close(page_pool *self);

static inline int32_t page_pool_room(const page_pool *self) {
    return self->count - self->held;
}

// A page that only the caller holds; NO_PAGE if there is no room.
int32_t page_take(page_pool *self);

// These two do nothing for NO_PAGE.
void page_hold(page_pool *self, int32_t page);
void page_release(page_pool *self, int32_t page);

int32_t page_find(const page_pool *self, const page_key *key);

// Gives a held page its key, unless another has that already. Returns the serial of the key.
uint64_t page_publish(page_pool *self, int32_t page, const page_key *key);
