#include "harness/results/index.h"

#include <stdlib.h>

#include "base/hash.h"

typedef struct index_bucket {
    index_entry *first, *last;
} index_bucket;

uint64_t saved_setting_key(const saved_setting *setting) {
    uint64_t hash = hash_string(hash_string(HASH_START, setting->name), setting->value);
    return setting->is_default ? 0 : random_at(hash, 0);
}

// A sum, since settings may come in any order.
uint64_t saved_case_key(const saved_result *result, const char *ignored) {
    uint64_t key = hash_string(hash_string(HASH_START, result->op), ignored ? ignored : "");
    for (int i = 0; i < result->setting_count; i++) {
        const saved_setting *next = &result->settings[i];
        if (!(ignored && strcmp(next->name, ignored) == 0))
            key += saved_setting_key(next);
    }
    return key;
}

bool saved_index_new(saved_index *self, size_t room) {
    *self = (saved_index){0, room + 1, calloc(room + 1, sizeof *self->entries),
                          calloc(room + 1, sizeof *self->buckets)};
    return self->entries && self->buckets;
}

void saved_index_free(saved_index *self) {
    free(self->entries);
    free(self->buckets);
}

void saved_index_add(saved_index *self, uint64_t key, int place) {
    index_entry *entry = &self->entries[self->count++];
    *entry = (index_entry){key, place};
    index_bucket *bucket = &self->buckets[key % self->bucket_count];
    *(bucket->last ? &bucket->last->next : &bucket->first) = entry;
    bucket->last = entry;
}

static const index_entry *seek(const index_entry *entry, uint64_t key) {
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

const index_entry *saved_index_first(const saved_index *self, uint64_t key) {
    return seek(self->buckets[key % self->bucket_count].first, key);
}

const index_entry *saved_index_next(const index_entry *entry) {
    return seek(entry->next, entry->key);
}
