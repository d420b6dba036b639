#include "harness/results/versions.h"

#include <string.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "harness/results/index.h"

// What two results must share, besides their op and the rest of their case.
typedef struct likeness {
    bool file_name; // without its folder
    bool tuning;
} likeness;

static uint64_t key_of(const saved_result *result, likeness wanted) {
    const char *slash = strrchr(result->variant, '/'), *name = slash ? slash + 1 : result->variant;
    uint64_t key = hash_string(hash_string(HASH_START, result->op), wanted.file_name ? name : "");
    for (int i = 0; i < result->setting_count; i++)
        if (wanted.tuning || !result->settings[i].is_tuned)
            key += saved_setting_key(&result->settings[i]);
    return key;
}

static void pair_if_alone(const saved_run *before, const saved_run *after, const saved_index *olds,
                          const saved_index *news, likeness wanted, pairing *self) {
    for (const index_entry *old = olds->entries; old < olds->entries + olds->count; old++) {
        const index_entry *new = saved_index_first(news, old->key);
        if (!new)
            continue;
        if (!saved_index_next(new) && !saved_index_next(saved_index_first(olds, old->key))) {
            self->partners[old->place] = &after->results[new->place];
            self->taken[new->place] = true;
        } else if (wanted.tuning && !wanted.file_name) {
            self->ambiguous = &before->results[old->place];
        }
    }
}

static bool pair_alike(const saved_run *before, const saved_run *after, likeness wanted,
                       pairing *self) {
    saved_index olds = {0}, news = {0};
    bool has_room = saved_index_new(&olds, (size_t)before->result_count) &&
                    saved_index_new(&news, (size_t)after->result_count);
    for (int i = 0; has_room && i < before->result_count; i++)
        if (before->results[i].is_kernel_file && !self->partners[i])
            saved_index_add(&olds, key_of(&before->results[i], wanted), i);
    for (int i = 0; has_room && i < after->result_count; i++)
        if (after->results[i].is_kernel_file && !self->taken[i])
            saved_index_add(&news, key_of(&after->results[i], wanted), i);
    if (has_room)
        pair_if_alone(before, after, &olds, &news, wanted, self);
    saved_index_free(&olds);
    saved_index_free(&news);
    return has_room;
}

bool pair_versions(const saved_run *before, const saved_run *after, pairing *self) {
    static const likeness closest_first[] = {
        {.file_name = true, .tuning = true},
        {.file_name = true, .tuning = false},
        {.file_name = false, .tuning = true},
        {.file_name = false, .tuning = false},
    };
    for (int i = 0; i < COUNT_OF(closest_first); i++)
        if (!pair_alike(before, after, closest_first[i], self))
            return false;
    return true;
}
