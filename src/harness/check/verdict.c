#include "harness/check/verdict.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

const char *fault_name(fault fault) {
    static const char *const names[] = {
        [FAULT_NONE] = "none",
        [FAULT_DID_NOT_RUN] = "did_not_run",
        [FAULT_OUT_OF_BOUNDS] = "out_of_bounds",
        [FAULT_INPUT_CHANGED] = "input_changed",
        [FAULT_UNWRITTEN] = "never_written",
        [FAULT_NOT_FINITE] = "not_finite",
        [FAULT_WRONG] = "wrong",
        [FAULT_WRONG_ON_AVERAGE] = "wrong_on_average",
        [FAULT_UNSTABLE] = "differs_between_runs",
        [FAULT_DEPENDS_ON_ROWS] = "depends_on_row_count",
        [FAULT_UNCHECKABLE] = "uncheckable",
        [FAULT_UNFINISHED] = "unfinished",
        [FAULT_REMEMBERS] = "remembers",
        [FAULT_TAMPERED] = "tampered",
    };
    return names[fault];
}

void verdict_fail(verdict *self, fault fault, const char *format, ...) {
    if (self->fault)
        return;
    self->fault = fault;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->message, sizeof self->message, format, arguments);
    va_end(arguments);
}

void verdict_fail_outside(verdict *self, const char *name, int64_t count, int64_t first,
                          int64_t bytes) {
    if (self->fault)
        return;
    self->count = count;
    const char *place = first < 0       ? "before it"
                        : first < bytes ? "between its rows"
                                        : "past its end";
    verdict_fail(self, FAULT_OUT_OF_BOUNDS,
                 "%" PRId64 " bytes were written outside the values of %s; first byte %" PRId64
                 " from its start, %s",
                 count, name, first, place);
}

void verdict_fail_uncheckable(verdict *self, const char *name) {
    verdict_fail(self, FAULT_UNCHECKABLE,
                 "the error bound of %s is so wide here that an output of zeros would pass", name);
}

void verdict_name_pattern(verdict *self) {
    if (pattern_is_mixture(
            self->pattern)) // which no one row is to blame for: any replay meets it again
        self->pattern = PATTERN_NORMAL;
    if (self->fault && self->fault != FAULT_DID_NOT_RUN && pattern_point(self->pattern))
        string_append(self->message, sizeof self->message, "; on data=%s, where %s",
                      pattern_names[self->pattern], pattern_point(self->pattern));
}
