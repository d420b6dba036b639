// The checker's patterns on a task. A problem's own inputs are tame: on KernelBench's, which are
// all positive, a copy passes for a ReLU.
#include <stdlib.h>

#include "base/sizes.h"
#include "harness/check/checker.h"
#include "harness/task/parts.h"

static const pattern tried[] = {
    PATTERN_NORMAL, PATTERN_OFFSET,   PATTERN_TINY,       PATTERN_WIDE,      PATTERN_OUTLIERS,
    PATTERN_ZEROS,  PATTERN_NEGATIVE, PATTERN_PEAK_FIRST, PATTERN_PEAK_LAST, PATTERN_NEAR_EPS,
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
        .root_of_eps = 3e-3F, // for the usual eps, of 1e-6 to 1e-5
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

static assay_status draw_inputs(task *self, assay_error *error) {
    return bridge_ask(self->python, "draw", json_pack("{sI}", "seed", task_next_seed(self)), error);
}

// The reference goes first here, to show whether the inputs are within its domain.
static assay_status run_round(task *self, assay_error *error) {
    TRY(bridge_ask(self->python, "call_reference", json_object(), error));
    TRY(task_call(self, error));
    return task_judge(self, INPUTS_PATTERN, error);
}

static bool can_go_on(const task *self) {
    return !self->subject.verdict.fault && !bridge_flag(self->python, "lost_device");
}

static bool is_untried(assay_status status) {
    return status == ASSAY_ERROR_FILE || status == ASSAY_ERROR_MEMORY;
}

// `what` follows "not tried".
static void note_untried(task *self, const char *what, assay_status status) {
    char note[VERDICT_NOTES_BYTES] = "";
    string_append(note, sizeof note, "not tried %s, %s", what,
                  status == ASSAY_ERROR_FILE ? "where the reference has no finite result"
                                             : "which did not fit in memory");
    bridge_note(self->python, note);
}

// Says, in the row's note or in its failure, what the inputs of a round were.
static assay_status end_round(task *self, assay_status status, const char *what,
                              assay_error *error) {
    verdict *verdict = &self->subject.verdict;
    if (is_untried(status))
        note_untried(self, what, status);
    else
        TRY(subject_absorb(&self->subject, status, error));
    if (verdict->fault)
        string_append(verdict->message, sizeof verdict->message, "; %s", what);
    return ASSAY_OK;
}

// ---- Patterns ----

// Extremes in several factors at once overflow right kernels too, so one input has them at a time.
// `place` gets its name, as " in NAME", unless it is the first.
static assay_status try_pattern(task *self, const json_t *inputs, size_t input, pattern pattern,
                                words *place, assay_error *error) {
    TRY(draw_inputs(self, error));
    size_t end = pattern == PATTERN_NORMAL ? json_array_size(inputs) : input + 1;
    for (size_t i = input; i < end; i++)
        TRY(fill_input(self, json_array_get(inputs, i), pattern, error));
    if (input > 0 && !*place->string)
        string_append(place->string, sizeof place->string, " in %s",
                      bridge_text(self->python, "name"));
    return run_round(self, error);
}

static void note_patterns(task *self, const words *names, const words *place, assay_status status) {
    char what[VERDICT_NOTES_BYTES] = "";
    string_append(what, sizeof what, "on data=%s%s", names->string, place->string);
    if (*names->string)
        note_untried(self, what, status);
}

static void add_name(words *list, const char *name) {
    string_append(list->string, sizeof list->string, "%s%s", *list->string ? "," : "", name);
}

static assay_status try_input(task *self, const json_t *inputs, size_t input, assay_error *error) {
    verdict *verdict = &self->subject.verdict;
    words outside = {""}, too_large = {""}, place = {""};
    for (int i = 0; i < COUNT_OF(tried) && can_go_on(self); i++) {
        if (input > 0 && tried[i] == PATTERN_NORMAL)
            continue;
        assay_status status = try_pattern(self, inputs, input, tried[i], &place, error);
        if (is_untried(status))
            add_name(status == ASSAY_ERROR_FILE ? &outside : &too_large, pattern_names[tried[i]]);
        else
            TRY(subject_absorb(&self->subject, status, error));
        if (verdict->fault) {
            verdict->pattern = tried[i];
            string_append(verdict->message, sizeof verdict->message, "; on data=%s%s, where %s",
                          pattern_names[tried[i]], place.string,
                          pattern_point(tried[i]) ? pattern_point(tried[i])
                                                  : "the inputs are standard normal");
        }
    }
    note_patterns(self, &outside, &place, ASSAY_ERROR_FILE);
    note_patterns(self, &too_large, &place, ASSAY_ERROR_MEMORY);
    return ASSAY_OK;
}

// ---- Constants ----

static assay_status try_constants(task *self, assay_error *error) {
    assay_status status = draw_inputs(self, error);
    if (status == ASSAY_OK)
        status = bridge_ask(self->python, "vary_constants",
                            json_pack("{sI}", "seed", task_next_seed(self)), error);
    const char *names = status == ASSAY_OK ? bridge_text(self->python, "names") : "its constants";
    if (!*names)
        return ASSAY_OK;
    char what[VERDICT_NOTES_BYTES] = "";
    string_append(what, sizeof what, "with varied values in %s", names);
    return end_round(self, status == ASSAY_OK ? run_round(self, error) : status, what, error);
}

// ---- Totals ----

// As many as leave each one's part of a total well above the bound.
static assay_status try_needles(task *self, assay_error *error) {
    int count = (int)fmin(fmax(1 / (16 * self->share), 4), 256);
    TRY(draw_inputs(self, error));
    TRY(bridge_ask(self->python, "plant_needles",
                   json_pack("{si sI}", "count", count, "seed", task_next_seed(self)), error));
    return run_round(self, error);
}

assay_status task_try_patterns(task *self, const json_t *facts, assay_error *error) {
    enum { NEEDLE_ROUNDS = 3 };
    if (json_is_true(json_object_get(facts, "has_constants")))
        TRY(try_constants(self, error));
    const json_t *inputs = json_object_get(facts, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++)
        TRY(try_input(self, inputs, i, error));
    bool has_totals = json_is_true(json_object_get(facts, "has_totals"));
    for (int i = 0; i < NEEDLE_ROUNDS && has_totals && can_go_on(self); i++)
        TRY(end_round(self, try_needles(self, error),
                      "on zeros with a few large values that each count in the total", error));
    return ASSAY_OK;
}
