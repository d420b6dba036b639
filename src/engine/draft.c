// Guessing how a text goes on, from the last time that it ended the same way. That is often right
// where a model quotes, edits or lists, and it costs no second model.
#include "engine/sequence.h"

// A shorter match is too often chance, and a longer one tells no more.
enum { SHORTEST_MATCH = 2, LONGEST_MATCH = 6 };

int draft_tokens(const int32_t *text, int64_t length, int most, int32_t *draft) {
    int64_t best = 0, best_end = 0;
    for (int64_t end = length - 1; end > 0 && best < LONGEST_MATCH; end--) {
        int64_t match = 0;
        while (match < end && match < LONGEST_MATCH &&
               text[end - 1 - match] == text[length - 1 - match])
            match++;
        if (match > best)
            best = match, best_end = end;
    }
    if (best < SHORTEST_MATCH)
        return 0;
    // What follows the match may run into the draft itself, as in a text that repeats.
    for (int64_t i = 0, from = best_end; i < most; i++, from++)
        draft[i] = from < length ? text[from] : draft[from - length];
    return most;
}
