#include "engine/batching/holding.h"

#include <string.h>

static page_key key_of(uint64_t prefix, const int32_t *tokens, int64_t page) {
    page_key key = {.prefix = prefix};
    memcpy(key.tokens, tokens + page * PAGE_TOKENS, sizeof key.tokens);
    return key;
}

// The first page that the row at `position` sees.
static int64_t first_in_window(const paged_cache *cache, int64_t position) {
    return max_i64(position - cache->window + 1, 0) / PAGE_TOKENS;
}

// Lists the pages that it finds, and holds none. Returns after how many of them it can start.
static int64_t find_prefix(text_holding *self, const paged_cache *cache, const int32_t *tokens,
                           int64_t most_pages) {
    const page_pool *whole = &cache->pools[PAGES_WHOLE];
    int64_t usable = 0, first_unbroken = 0;
    page_key before = {.prefix = self->prefix};
    for (int64_t index = 0; index < most_pages; index++) {
        page_key key = key_of(before.prefix, tokens, index);
        int32_t page = self->runs[PAGES_WHOLE].pages[index] = page_find(whole, &key);
        if (page == NO_PAGE)
            break;
        before.prefix = whole->entries[page].serial;
        self->known = (index + 1) * PAGE_TOKENS;
        if (cache->window) {
            page = page_find(&cache->pools[PAGES_WINDOW], &before);
            self->runs[PAGES_WINDOW].pages[index] = page;
            first_unbroken = page == NO_PAGE ? index + 1 : first_unbroken;
        }
        int32_t snapshot = cache->slots.count ? page_find(&cache->slots, &before) : NO_PAGE;
        if (first_unbroken > first_in_window(cache, self->known) ||
            (cache->slots.count && snapshot == NO_PAGE))
            continue;
        usable = index + 1;
        self->prefix = before.prefix;
        self->state_slot = snapshot;
    }
    return usable;
}

int64_t holding_begin(text_holding *self, paged_cache *cache, const int32_t *tokens, int64_t length,
                      bool is_long_text) {
    self->prefix = is_long_text ? PREFIX_OF_LONG_TEXT : PREFIX_OF_SHORT_TEXT;
    self->shares = cache->reuses_prefixes && !self->keeps_apart;
    self->known = 0;
    self->state_slot = NO_PAGE;
    self->published =
        find_prefix(self, cache, tokens, self->shares ? (length - 1) / PAGE_TOKENS : 0);
    self->has_borrowed = self->published > 0;
    int64_t found = self->published * PAGE_TOKENS;
    for (page_group group = 0; group < paged_cache_groups(cache); group++) {
        page_run *run = &self->runs[group];
        run->first = group == PAGES_WINDOW ? first_in_window(cache, found) : 0;
        for (run->end = run->first; run->end < self->published; run->end++)
            page_hold(&cache->pools[group], run->pages[run->end]);
    }
    page_hold(&cache->slots, self->state_slot);
    self->own_slot = page_take(&cache->slots);
    if (self->own_slot != NO_PAGE || cache->slots.count == 0)
        return found;
    holding_end(self, cache);
    return -1;
}

// Last pages first, so that they are taken before those that lead to them.
void holding_end(text_holding *self, paged_cache *cache) {
    for (page_group group = 0; group < paged_cache_groups(cache); group++)
        for (page_run *run = &self->runs[group]; run->end > run->first;)
            page_release(&cache->pools[group], run->pages[--run->end]);
    if (self->state_slot != self->own_slot)
        page_release(&cache->slots, self->state_slot);
    page_release(&cache->slots, self->own_slot);
    self->state_slot = self->own_slot = NO_PAGE;
}

bool holding_reserve(text_holding *self, paged_cache *cache, int64_t positions) {
    for (page_group group = 0; group < paged_cache_groups(cache); group++) {
        for (page_run *run = &self->runs[group]; run->end * PAGE_TOKENS < positions; run->end++) {
            run->pages[run->end] = page_take(&cache->pools[group]);
            if (run->pages[run->end] == NO_PAGE)
                return false;
        }
    }
    return true;
}

static void publish(text_holding *self, paged_cache *cache, const int32_t *tokens,
                    int64_t positions, int32_t snapshot) {
    for (; self->published < positions / PAGE_TOKENS; self->published++) {
        int64_t index = self->published;
        page_key key = key_of(self->prefix, tokens, index);
        self->prefix =
            page_publish(&cache->pools[PAGES_WHOLE], self->runs[PAGES_WHOLE].pages[index], &key);
        if (cache->window)
            page_publish(&cache->pools[PAGES_WINDOW], self->runs[PAGES_WINDOW].pages[index],
                         &(page_key){.prefix = self->prefix});
    }
    if (snapshot != NO_PAGE)
        page_publish(&cache->slots, snapshot, &(page_key){.prefix = self->prefix});
}

void holding_confirm(text_holding *self, paged_cache *cache, const int32_t *tokens,
                     int64_t positions, int32_t snapshot) {
    if (self->shares)
        publish(self, cache, tokens, positions, snapshot);
    if (!cache->window)
        return;
    int64_t needed = first_in_window(cache, positions);
    for (page_run *run = &self->runs[PAGES_WINDOW]; run->first < needed; run->first++)
        page_release(&cache->pools[PAGES_WINDOW], run->pages[run->first]);
}
