// Which inputs a case is checked on.
//
// A small case gets each pattern in a round of its own. A large one gets them all too, but dealt
// out among its independent parts, so that a round or two carries every pattern.
#pragma once

#include "harness/check/trial.h"

typedef struct rounds {
    int count;
    pattern patterns[2 * PATTERN_COUNT]; // the case's own first, and `integers` last
    int walks;                           // further rounds of `outliers`: see `walk` in a trial
} rounds;

// Only those two, unless `thorough`.
rounds rounds_choose(const trial *trial, bool thorough);

// Whether moving the case's operands to and from the device is much of a round's time.
bool rounds_is_bulky(const trial *trial);
