// Faults that show between two runs, with no reference.
#include <inttypes.h>
#include <math.h>

#include "formats/half.h"
#include "harness/check/blame.h"
#include "harness/check/judge.h"

void judge_same_bits(const trial *trial, int output, const float *first, const float *second,
                     fault fault, const char *difference, verdict *verdict) {
    const view *tensor = &trial->layout->plain[output];
    int64_t total = view_count(tensor);
    region found = {0};
    for (int64_t i = 0; i < total && !verdict->fault; i++)
        if (held_bits(tensor, first, i) != held_bits(tensor, second, i))
            region_add(&found, tensor, i);
    if (found.count == 0)
        return;
    verdict->count = found.count;
    holding how = trial->test_case->operands[output].holding;
    double before = held_exactly(how, tensor, first, found.first),
           after = held_exactly(how, tensor, second, found.first);
    verdict->culprit = (culprit){.got = after, .expected = before};
    verdict_fail(verdict, fault,
                 "%" PRId64 " of %" PRId64 " values change %s; first %s: %.*g, then %.*g",
                 found.count, total, difference, blame(trial, output, found.first, verdict).string,
                 digits_of(how, tensor->type), before, digits_of(how, tensor->type), after);
    blame_region(&found, trial, output, verdict);
}

// What a block of this type reads as, if all its bytes are `poison`.
static void decode_poison(const format *storage, uint8_t poison, float values[FORMAT_MAX_BLOCK]) {
    uint8_t bytes[FORMAT_MAX_BLOCK_BYTES];
    memset(bytes, poison, sizeof bytes);
    storage->decode(bytes, (value_range){0, storage->block_values, storage->block_values}, values);
}

void judge_written(const trial *trial, int output, const float *after_nan, const float *after_huge,
                   verdict *verdict) {
    const view *tensor = &trial->layout->plain[output];
    const format *storage = format_of(tensor->type);
    float nan[FORMAT_MAX_BLOCK], huge[FORMAT_MAX_BLOCK];
    decode_poison(storage, POISON_NAN, nan);
    decode_poison(storage, POISON_HUGE, huge);
    int64_t total = view_count(tensor);
    region found = {0};
    for (int64_t i = 0; i < total && !verdict->fault; i++) {
        int64_t place = i & (storage->block_values - 1);
        // A GPU that adds to a NaN gives one with other bits.
        bool kept_nan = isnan(nan[place]) ? isnan(after_nan[i]) : after_nan[i] == nan[place];
        if (kept_nan && float_bits(after_huge[i]) == float_bits(huge[place]))
            region_add(&found, tensor, i);
    }
    if (found.count == 0)
        return;
    verdict->count = found.count;
    verdict->culprit = (culprit){.got = NAN, .expected = NAN};
    verdict_fail(verdict, FAULT_UNWRITTEN,
                 "%" PRId64 " of %" PRId64 " values were never written, or only added to; first %s",
                 found.count, total, blame(trial, output, found.first, verdict).string);
    blame_region(&found, trial, output, verdict);
}
