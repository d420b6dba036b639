// Finding the results that may have one case, without looking at all the others.
#pragma once

#include "harness/results/saved.h"

// A setting's term in the key of a case; 0 for a default.
uint64_t saved_setting_key(const saved_setting *setting);

// Equal for any two results that saved_cases_match with the same `ignored`, and seldom otherwise.
uint64_t saved_case_key(const saved_result *result, const char *ignored);

typedef struct index_entry {
    uint64_t key;
    int place; // in the caller's list
    struct index_entry *next;
} index_entry;

typedef struct saved_index {
    size_t count, bucket_count;
    index_entry *entries;
    struct index_bucket *buckets;
} saved_index;

// With room for so many entries. False when out of memory; free it either way.
bool saved_index_new(saved_index *self, size_t room);
void saved_index_free(saved_index *self);

void saved_index_add(saved_index *self, uint64_t key, int place);

// The entries of one key, in the order in which they were added.
#define FOR_EACH_ENTRY(entry, index, wanted)                                                       \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): `entry` is being declared */                    \
    for (const index_entry *entry = saved_index_first(index, wanted); entry;                       \
         (entry) = saved_index_next(entry))

const index_entry *saved_index_first(const saved_index *self, uint64_t key);
const index_entry *saved_index_next(const index_entry *entry);
