#include "engine/batching/pages.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"

static void link_after(page_pool *self, int32_t older, int32_t page) {
    page_entry *entries = self->entries;
    entries[page].older = older;
    entries[page].newer = entries[older].newer;
    entries[entries[older].newer].older = page;
    entries[older].newer = page;
}

assay_status page_pool_open(page_pool *self, int64_t count, assay_error *error) {
    *self = (page_pool){
        .count = (int32_t)count,
        .entries = calloc((size_t)count + 1, sizeof *self->entries),
        .buckets = calloc((size_t)count + 1, sizeof *self->buckets),
        .last_serial = PREFIX_OF_LONG_TEXT,
        .hash_seed = (uint64_t)clock_us(), // so that nobody can write prompts that fill one bucket
    };
    if (!self->entries || !self->buckets)
        return FAIL_NO_MEMORY(error);
    page_entry *ring = &self->entries[count];
    ring->older = ring->newer = self->count;
    for (int32_t page = 0; page < count; page++) {
        self->buckets[page] = NO_PAGE;
        link_after(self, ring->older, page);
    }
    return ASSAY_OK;
}

void page_pool_close(page_pool *self) {
    free(self->entries);
    free(self->buckets);
}

static int32_t *bucket_of(const page_pool *self, const page_key *key) {
    uint64_t hash = random_at(self->hash_seed, key->prefix);
    for (int i = 0; i < PAGE_TOKENS; i++)
        hash = random_at(hash, (uint64_t)key->tokens[i]);
    return &self->buckets[hash % (uint64_t)self->count];
}

static void forget_key(page_pool *self, int32_t page) {
    page_entry *entry = &self->entries[page];
    int32_t *link = bucket_of(self, &entry->key);
    while (*link != page)
        link = &self->entries[*link].next_in_bucket;
    *link = entry->next_in_bucket;
    entry->serial = 0;
}

int32_t page_take(page_pool *self) {
    if (page_pool_room(self) == 0)
        return NO_PAGE;
    int32_t page = self->entries[self->count].newer;
    page_hold(self, page);
    if (self->entries[page].serial)
        forget_key(self, page);
    return page;
}

void page_hold(page_pool *self, int32_t page) {
    if (page == NO_PAGE || self->entries[page].holders++ > 0)
        return;
    const page_entry *entry = &self->entries[page];
    self->entries[entry->older].newer = entry->newer;
    self->entries[entry->newer].older = entry->older;
    self->held++;
    self->cached -= entry->serial != 0;
}

void page_release(page_pool *self, int32_t page) {
    if (page == NO_PAGE || --self->entries[page].holders > 0)
        return;
    bool has_key = self->entries[page].serial != 0;
    link_after(self, has_key ? self->entries[self->count].older : self->count, page);
    self->held--;
    self->cached += has_key;
}

int32_t page_find(const page_pool *self, const page_key *key) {
    int32_t page = *bucket_of(self, key);
    while (page != NO_PAGE && memcmp(&self->entries[page].key, key, sizeof *key) != 0)
        page = self->entries[page].next_in_bucket;
    return page;
}

uint64_t page_publish(page_pool *self, int32_t page, const page_key *key) {
    int32_t known = page_find(self, key);
    if (known != NO_PAGE)
        return self->entries[known].serial;
    page_entry *entry = &self->entries[page];
    int32_t *bucket = bucket_of(self, key);
    entry->key = *key;
    entry->serial = ++self->last_serial;
    entry->next_in_bucket = *bucket;
    *bucket = page;
    return entry->serial;
}
