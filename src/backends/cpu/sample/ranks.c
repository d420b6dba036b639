// The best few of many tokens. A heap holds the best so far with the worst of them on top, so that
// nearly every other token costs one comparison, made for a whole stretch of them at once.
#include "backends/cpu/sample/sample.h"

static void insert(token_key *heap, int64_t count, token_key key) {
    int64_t hole = count;
    for (; hole > 0 && heap[(hole - 1) / 2] > key; hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
    heap[hole] = key;
}

static void replace_worst(token_key *heap, int64_t count, token_key key) {
    int64_t hole = 0;
    for (int64_t child = 1; child < count; hole = child, child = 2 * child + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (heap[child] > key)
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = key;
}

enum { STRETCH = 32 };

static bool any_beats(const float values[STRETCH], float to_beat) {
    int32_t beats = 0;
    for (int i = 0; i < STRETCH; i++)
        beats |= -(values[i] > to_beat);
    return beats;
}

int64_t rank_best(run logits, int64_t wanted, token_key *ranks) {
    int64_t count = 0;
    float to_beat = -INFINITY; // ids only rise, so a tie loses; and so does a NaN
    for (int64_t first = 0; first < logits.count; first += LOGITS_PIECE) {
        float spare[LOGITS_PIECE];
        run piece = logits_piece(logits, first);
        const float *values = run_read(piece, spare);
        for (int64_t i = 0; i < piece.count; i++) {
            while (i % STRETCH == 0 && i + STRETCH < piece.count && !any_beats(values + i, to_beat))
                i += STRETCH;
            if (!(values[i] > to_beat))
                continue;
            token_key key = key_of(values[i], first + i);
            if (count < wanted)
                insert(ranks, count++, key);
            else if (key > ranks[0]) // infinity only ties with the largest float
                replace_worst(ranks, count, key);
            if (count == wanted)
                to_beat = key_logit(ranks[0]);
        }
    }
    for (int64_t last = count - 1; last > 0; last--) {
        token_key worst = ranks[0];
        replace_worst(ranks, last, ranks[last]);
        ranks[last] = worst;
    }
    return count;
}
