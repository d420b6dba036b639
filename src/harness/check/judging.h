#pragma once

#include "base/text.h"

// What makes a pass mean less than it usually does.
typedef struct judging {
    bool has_tolerance; // a kernel file's own, in place of the derived bound
    double absolute_tolerance, relative_tolerance;
    bool had_one_input;
    const char *notes; // as a verdict has them
} judging;

// Appends that as one line, if there is anything to say.
void judging_describe(judging self, text *out);
