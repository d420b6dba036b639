#include "harness/check/judging.h"

void judging_describe(judging self, text *out) {
    if (self.has_tolerance)
        text_add(out, "judged by the file's own tolerance, atol=%g rtol=%g",
                 self.absolute_tolerance, self.relative_tolerance);
    if (self.had_one_input)
        text_add(out, "%sonly one input was tried", self.has_tolerance ? "; " : "");
    if (self.notes && *self.notes)
        text_add(out, "%s%s", self.has_tolerance || self.had_one_input ? "; " : "", self.notes);
}
