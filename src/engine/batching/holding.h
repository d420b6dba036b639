// What one running text holds of the paged cache, and what it shares of that with later ones.
//
// A page of PAGES_WHOLE is published under its tokens. The page of a window over the same tokens,
// and a snapshot of the recurrent state after them, are published under that page's serial. A text
// can start after a prefix only if it finds all three.
#pragma once

#include "engine/batching/paged_cache.h"

typedef struct page_run {
    int32_t *pages;     // by position / PAGE_TOKENS
    int64_t first, end; // of those that it holds
} page_run;

typedef struct text_holding {
    page_run runs[PAGE_GROUPS];
    bool keeps_apart;  // it takes no prefix, and shares none
    bool has_borrowed; // it began with a prefix from the cache
    bool shares;       // what it computes from now on
    int64_t published; // pages
    uint64_t prefix;   // of the next one
    int64_t known;     // positions that another text began with too, found whole or not

    int32_t own_slot;   // NO_PAGE without recurrent layers
    int32_t state_slot; // where its state is now: there, in a snapshot that it holds, or nowhere
} text_holding;

// Takes the longest prefix of `length` tokens that the cache has, short of the last, unless it
// keeps apart. Returns its length; or −1 if there is no slot, and then it holds nothing.
int64_t holding_begin(text_holding *self, paged_cache *cache, const int32_t *tokens, int64_t length,
                      bool is_long_text);
void holding_end(text_holding *self, paged_cache *cache);

// Takes pages for so many positions. False if there are too few.
bool holding_reserve(text_holding *self, paged_cache *cache, int64_t positions);

// The device has computed so many of `tokens`, and left the state after them in `snapshot` unless
// that is NO_PAGE. Publishes what is whole, and gives back what the window has left behind.
void holding_confirm(text_holding *self, paged_cache *cache, const int32_t *tokens,
                     int64_t positions, int32_t snapshot);
