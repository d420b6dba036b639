#include "engine/snapshots.h"

#include <limits.h>

#include "base/sizes.h"

int snapshots_find(const snapshot_set *self, int64_t length) {
    for (int i = 0; i < self->count && length > 0; i++)
        if (self->slots[i].length == length)
            return i;
    return NO_SNAPSHOT;
}

int64_t snapshots_cut_back(snapshot_set *self, int64_t length) {
    int64_t kept = self->count ? 0 : length;
    for (snapshot *next = self->slots; next < self->slots + self->count; next++) {
        if (next->length > length)
            *next = (snapshot){0};
        kept = max_i64(kept, next->length);
    }
    return kept;
}

// A snapshot is worth the greatest power of two of which it is the first to have passed a multiple.
// So those that are kept stay spread over a text as it grows, by passes of any size. One that is
// pinned outranks them all, and the latest pin outranks the others. A free slot is worth 0.
static int worth_of(const snapshot_set *self, snapshot own) {
    enum { PINNED = 64, LATEST_PIN = 128 };
    int64_t before = 0;
    int rank = own.is_pinned ? LATEST_PIN : 0;
    for (const snapshot *next = self->slots; next < self->slots + self->count; next++) {
        if (next->length < own.length)
            before = max_i64(before, next->length);
        else if (next->length > own.length && next->is_pinned && own.is_pinned)
            rank = PINNED;
    }
    return own.length ? rank + 64 - __builtin_clzll((uint64_t)(own.length ^ before)) : 0;
}

int snapshots_claim(snapshot_set *self, int64_t start, int64_t end) {
    int chosen = NO_SNAPSHOT, least = INT_MAX;
    for (int i = 0; i < self->count; i++) {
        bool is_in_use = self->slots[i].length > 0 && self->slots[i].length >= start;
        int worth = is_in_use ? INT_MAX : worth_of(self, self->slots[i]);
        if (worth < least) {
            chosen = i;
            least = worth;
        }
    }
    if (chosen != NO_SNAPSHOT)
        self->slots[chosen] = (snapshot){.length = end};
    return chosen;
}

void snapshots_pin(snapshot_set *self, int64_t length) {
    int slot = snapshots_find(self, length);
    if (slot != NO_SNAPSHOT)
        self->slots[slot].is_pinned = true;
}
