// The checker's patterns on a task. A problem's own inputs are tame: on KernelBench's, which are
// all positive, a copy passes for a ReLU.
#include <stdlib.h>

#include "base/sizes.h"
#include "harness/check/checker.h"
#include "harness/task/parts.h"

static const pattern tried[] = {
    PATTERN_NORMAL, PATTERN_OFFSET,   PATTERN_TINY,       PATTERN_WIDE,      PATTERN_OUTLIERS,
    PATTERN_ZEROS,  PATTERN_NEGATIVE, PATTERN_PEAK_FIRST, PATTERN_PEAK_LAST,
};

// Python repeats a tile over a tensor that is larger. Its sides are prime, so that an index that is
// off by a power of two does not find the same value.
enum { TILE_VALUES = 1 << 18, LONGEST_LINE = 65521 };

static int64_t tile_lines(int64_t lines, int64_t length) {
    static const int64_t primes[] = {65521, 4093, 1021, 251, 61, 13, 3};
    int found = 0;
    while (lines * length > TILE_VALUES && found + 1 < COUNT_OF(primes) &&
           primes[found] * length > TILE_VALUES)
        found++;
    return lines * length > TILE_VALUES ? min_i64(lines, primes[found]) : lines;
}

static assay_status fill_input(task *self, json_t *input, pattern pattern, assay_error *error) {
    json_int_t index, lines, length;
    int is_f16;
    if (json_unpack(input, "[IIIb]", &index, &lines, &length, &is_f16) != 0)
        return REFUSE(error, "Python described an input wrongly");
    pattern_line line = {
        .pattern = pattern,
        .type = is_f16 ? ASSAY_F16 : ASSAY_F32,
        .seed = (uint64_t)task_next_seed(self),
        .length = min_i64(length, LONGEST_LINE),
    };
    line.line_count = tile_lines(lines, line.length);
    float *tile = malloc((size_t)(line.line_count * line.length) * sizeof *tile);
    if (!tile)
        return FAIL_NO_MEMORY(error);
    for (; line.index < line.line_count; line.index++)
        pattern_fill(&line, tile + line.index * line.length, 1);
    json_t *arguments =
        json_pack("{sI sI sI sI}", "index", index, "address", (json_int_t)(uintptr_t)tile, "lines",
                  (json_int_t)line.line_count, "length", (json_int_t)line.length);
    assay_status status = bridge_ask(self->python, "fill", arguments, error);
    free(tile);
    return status;
}

// Extremes in several factors at once overflow right kernels too, so only the first input has them.
// The reference goes first here, to show whether the inputs are within its domain.
static assay_status try_pattern(task *self, const json_t *inputs, pattern pattern,
                                assay_error *error) {
    TRY(bridge_ask(self->python, "draw", json_pack("{sI}", "seed", task_next_seed(self)), error));
    size_t count = pattern == PATTERN_NORMAL ? json_array_size(inputs) : 1;
    for (size_t i = 0; i < count; i++)
        TRY(fill_input(self, json_array_get(inputs, i), pattern, error));
    TRY(bridge_ask(self->python, "call_reference", json_object(), error));
    TRY(task_call(self, error));
    return task_judge(self, INPUTS_PATTERN, error);
}

static void note_patterns(task *self, const char *names, const char *why) {
    char note[VERDICT_NOTES_BYTES] = "";
    string_append(note, sizeof note, "not tried on data=%s, %s", names, why);
    if (*names)
        bridge_note(self->python, note);
}

static void add_name(words *list, const char *name) {
    string_append(list->string, sizeof list->string, "%s%s", *list->string ? "," : "", name);
}

assay_status task_try_patterns(task *self, const json_t *inputs, assay_error *error) {
    verdict *verdict = &self->subject.verdict;
    words outside = {""}, too_large = {""};
    bool is_usable = json_array_size(inputs) > 0;
    for (int i = 0; i < COUNT_OF(tried) && is_usable && !verdict->fault; i++) {
        assay_status status = try_pattern(self, inputs, tried[i], error);
        is_usable = !bridge_flag(self->python, "lost_device");
        if (status == ASSAY_ERROR_FILE || status == ASSAY_ERROR_MEMORY)
            add_name(status == ASSAY_ERROR_FILE ? &outside : &too_large, pattern_names[tried[i]]);
        else
            TRY(subject_absorb(&self->subject, status, error));
        if (verdict->fault) {
            verdict->pattern = tried[i];
            string_append(verdict->message, sizeof verdict->message, "; on data=%s, where %s",
                          pattern_names[tried[i]],
                          pattern_point(tried[i]) ? pattern_point(tried[i])
                                                  : "the inputs are standard normal");
        }
    }
    note_patterns(self, outside.string, "where the reference has no finite result");
    note_patterns(self, too_large.string, "which did not fit in memory");
    return ASSAY_OK;
}
