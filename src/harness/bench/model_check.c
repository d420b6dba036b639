// Checking a model's passes against the plain variants with math=exact.
//
// Those would take minutes over a whole prompt of a large model. But a row depends on the others
// only through the cache, so one row can be computed again by itself, on the cache that the tested
// passes left. It must give the keys and values that they stored in every layer, and for the last
// row their logits. Going backwards, no row meets what the check itself has stored.
//
// The bound is that of a model that amplifies errors a little. A row that exceeds it is not yet
// wrong: sharp attention can amplify them tenfold. So that row is computed with noise of the size
// that the variants declare, and the bound grows to fit how far that moves it. The tested values
// have no part in this, so a wrong kernel cannot loosen its own bound.
//
// A recurrent state is kept for only a few rows. So the tested passes run again, as far as the row
// and then as far as the one before it, and the row must lead from the one state to the other.
//
// model_routes.h says how the choice of experts is kept out of this.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "engine/sequence.h"
#include "harness/bench/model_noise.h"
#include "harness/bench/model_routes.h"
#include "harness/bench/model_runner.h"
#include "ops/quantize_rows.h"
#include "runtime/batch_state.h"

enum { NOISY_RUNS = 12 };

// What is compared of a row: its slot in one cache, the recurrent state after it, or its logits.
typedef struct row_part {
    const char *name;
    assay_tensor cache;
    bool is_of_last_row;  // the other rows of a prompt stop short of it
    bool is_recurrent;    // `cache` is a pool of snapshots
    int64_t block;        // how many come before it
    int64_t first, count; // among the row's values
} row_part;

typedef struct model_judge {
    assay_sequence *sequence;
    int64_t chunked;      // of its tokens, those that went through it in a prompt's chunks
    assay_sequence plain; // shares the tested sequence's memory, but has passes of its own
    const model_config *config;
    verdict *verdict;
    double roundoff;
    double coarse_cache; // what an 8-bit cache adds, once: a row meets only its own key anew
    row_part *parts;
    int64_t part_count;
    float *tested, *expected, *noisy; // each has the values of every part
    double *usual_sizes;              // by part: the mean RMS of the rows that are checked
    double *movements; // by part: the mean square of what noise does to this row; 0 unless measured
    void *stored;      // one row of a cache
} model_judge;

// An int8 block's errors are spread evenly up to a share of its largest value, which is at most √32
// times its RMS. Rounding to f8_e4m3 counts for the RMS of its error, or the bound would pass
// anything.
double model_roundoff(assay_batch *batch) {
    double most = 0;
    for (int i = 0; batch && i < batch->program.step_count; i++) {
        arithmetic declared = batch->steps[i].variant->arithmetic;
        most = fmax(most, rounding_error(declared) + declared.block_roundoff * sqrt(32.0 / 3));
        if (batch->steps[i].problem.op == &op_quantize_rows)
            most = fmax(most, 0x1p-5);
    }
    return most;
}

// Of the RMS error in what follows some layers, as a share of the RMS value. A layer is four
// products in a row, whose errors add up as a random walk; the 2 is for layers that amplify. The
// product that gives the result counts as a whole layer, because its sums may largely cancel: those
// of SmolLM2's first values nearly double the error.
static double bound_after(const model_judge *self, int64_t layers) {
    return 2 * self->roundoff * sqrt(4 * (double)(layers + 1));
}

// The last part of all.
static int64_t logits_part(const model_judge *self) {
    return self->part_count - 1;
}

static float *logits_in(const model_judge *self, float *values) {
    return values + self->parts[logits_part(self)].first;
}

static assay_status read_cached(const model_judge *self, int64_t position, float *values,
                                assay_error *error) {
    for (int64_t part = 0; part < logits_part(self); part++) {
        const assay_tensor *cache = &self->parts[part].cache;
        size_t count = (size_t)self->parts[part].count,
               bytes = assay_type_bytes(cache->type, count);
        int64_t slot = self->parts[part].is_recurrent
                           ? snapshots_find(&self->sequence->state.snapshots, position + 1)
                           : position % cache->shape[0];
        if (slot == NO_SNAPSHOT)
            continue;
        TRY(assay_buffer_read(cache->buffer, cache->offset + (size_t)slot * bytes, self->stored,
                              bytes, error));
        TRY(assay_dequantize(cache->type, self->stored, count, values + self->parts[part].first,
                             error));
    }
    return ASSAY_OK;
}

static double root_mean_square(const float *values, const float *less, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += pow((double)values[i] - (less ? less[i] : 0), 2);
    return sqrt(sum / (double)count);
}

// The RMS distance from the expected values, as a share of their size. Values nearly cancel in a
// row that attention uses as a sink, while their errors do not. So a row counts as no smaller than
// the usual.
static double error_of(const model_judge *self, const float *values, int64_t part) {
    bool is_cached = part < logits_part(self);
    int64_t first = self->parts[part].first, count = self->parts[part].count;
    const float *expected = self->expected + first;
    double size =
        fmax(root_mean_square(expected, NULL, count), is_cached ? self->usual_sizes[part] : 0);
    return root_mean_square(values + first, expected, count) / fmax(size, 1e-30);
}

// The noise is as large as rounding can be, and so over twice what it usually is. Three times its
// effect is then about six standard deviations.
static double bound_of(const model_judge *self, int64_t part) {
    return fmax(bound_after(self, self->parts[part].block) + self->coarse_cache,
                3 * sqrt(self->movements[part]));
}

static void compare(model_judge *self, int64_t part, int64_t position) {
    words subject = {"the logits"};
    if (part < logits_part(self))
        snprintf(subject.string, sizeof subject.string, "the %s of layer %" PRId64,
                 self->parts[part].name, self->parts[part].block);
    double share = error_of(self, self->tested, part), bound = bound_of(self, part);
    self->verdict->worst_share = fmax(self->verdict->worst_share, share / bound);
    if (!isfinite(share))
        verdict_fail(self->verdict, FAULT_NOT_FINITE, "%s at position %" PRId64 " are not finite",
                     subject.string, position);
    else if (share > bound)
        verdict_fail(self->verdict, FAULT_WRONG,
                     "%s at position %" PRId64
                     " differ from the plain variants' by %.2g of their size; the bound is %.2g",
                     subject.string, position, share, bound);
}

static void compare_logits(model_judge *self, int64_t position) {
    const float *tested = logits_in(self, self->tested),
                *expected = logits_in(self, self->expected);
    verdict *verdict = self->verdict;
    int64_t vocab = self->config->vocab;
    compare(self, logits_part(self), position);
    for (int64_t i = 0; i < vocab; i++) {
        double difference = fabs((double)tested[i] - expected[i]);
        verdict->worst_error = fmax(verdict->worst_error, difference);
        verdict->mean_error += difference / (double)vocab;
    }
    if (root_mean_square(expected, NULL, vocab) == 0)
        verdict_fail(verdict, FAULT_UNCHECKABLE, "the logits are all 0, so anything would pass");
}

// `slack` is how far below the best the drawn token's logit may be.
static void judge_draw(model_judge *self, const float *logits, double slack, int32_t drawn,
                       int64_t position) {
    for (int64_t i = 0; i < self->config->vocab; i++) {
        if (logits[i] > logits[drawn] + slack) {
            verdict_fail(self->verdict, FAULT_WRONG,
                         "token %" PRId32 " was drawn after position %" PRId64
                         ", but token %" PRId64 " has a logit %.3g higher",
                         drawn, position, i, (double)logits[i] - logits[drawn]);
            return;
        }
    }
}

static assay_status compute_row(const model_judge *self, assay_sequence *sequence, int64_t position,
                                float *values, assay_error *error) {
    int32_t token = sequence->tokens[position];
    snapshot_set *snapshots = &self->sequence->state.snapshots; // which share its memory too
    sequence->length = position;
    sequence->state.snapshots = *snapshots;
    TRY(assay_sequence_feed(sequence, &token, 1, logits_in(self, values), 1, error));
    *snapshots = sequence->state.snapshots;
    TRY(read_cached(self, position, values, error));
    snapshots_cut_back(snapshots, position);
    return ASSAY_OK;
}

static assay_status reach_state(const model_judge *self, int64_t length, assay_error *error) {
    if (self->sequence->state.snapshots.count == 0)
        return ASSAY_OK;
    return sequence_take_back(self->sequence, length, self->chunked, error);
}

static assay_sequence with_own_passes(assay_sequence sequence) {
    for (int i = 0; i < MOST_PASSES; i++)
        sequence.passes.recorded[i].batch = NULL;
    return sequence;
}

static assay_status run_noisily(model_judge *self, noisy_model *model, assay_sequence *sequence,
                                int64_t position, assay_error *error) {
    TRY(noisy_model_open(model, self->plain.model, error));
    for (uint64_t run = 0; run < NOISY_RUNS; run++) {
        TRY(noisy_model_draw(model, self->roundoff, random_at((uint64_t)position, run), error));
        TRY(compute_row(self, sequence, position, self->noisy, error));
        for (int64_t part = 0; part <= logits_part(self); part++)
            self->movements[part] += pow(error_of(self, self->noisy, part), 2) / NOISY_RUNS;
    }
    return ASSAY_OK;
}

static assay_status measure_movements(model_judge *self, int64_t position, assay_error *error) {
    noisy_model model;
    assay_sequence sequence = with_own_passes(self->plain);
    sequence.passes.model = &model.model;
    assay_status status = run_noisily(self, &model, &sequence, position, error);
    passes_drop(&sequence.passes);
    noisy_model_close(&model);
    return status;
}

static assay_status judge_row(model_judge *self, int64_t position, bool has_logits,
                              assay_error *error) {
    TRY(reach_state(self, position + 1, error));
    TRY(read_cached(self, position, self->tested, error));
    TRY(routes_pin(&self->plain, position, error));
    TRY(reach_state(self, position, error));
    TRY(compute_row(self, &self->plain, position, self->expected, error));
    bool exceeds = false;
    for (int64_t part = 0; part <= logits_part(self); part++) {
        self->movements[part] = 0;
        if (has_logits || !self->parts[part].is_of_last_row)
            exceeds |= error_of(self, self->tested, part) > bound_of(self, part);
    }
    if (exceeds && !self->verdict->fault)
        TRY(measure_movements(self, position, error));
    for (int64_t part = 0; part < logits_part(self); part++)
        if (has_logits || !self->parts[part].is_of_last_row)
            compare(self, part, position);
    return ASSAY_OK;
}

static assay_status find_usual_sizes(model_judge *self, const int64_t *positions, int count,
                                     assay_error *error) {
    for (int i = 0; i < count; i++) {
        TRY(read_cached(self, positions[i], self->tested, error));
        for (int64_t part = 0; part < logits_part(self); part++)
            self->usual_sizes[part] += root_mean_square(self->tested + self->parts[part].first,
                                                        NULL, self->parts[part].count) /
                                       count;
    }
    return ASSAY_OK;
}

static assay_status judge_rows(model_judge *self, const int64_t *positions, int count,
                               int64_t first_drawn, int32_t drawn, assay_error *error) {
    int64_t vocab = self->config->vocab, length = self->sequence->length;
    float *tested = logits_in(self, self->tested), *expected = logits_in(self, self->expected);
    TRY(assay_buffer_read(self->plain.passes.activations[LOGITS].buffer, 0, tested,
                          (size_t)vocab * sizeof *tested, error));
    TRY(routes_settle(&self->plain, error));
    TRY(find_usual_sizes(self, positions, count, error));
    judge_draw(self, tested, 0, drawn, positions[0]);
    for (int i = 0; i < count; i++) {
        TRY(judge_row(self, positions[i], i == 0, error));
        if (i == 0)
            compare_logits(self, positions[i]);
        else if (positions[i] + 1 >= first_drawn) // its logits are gone, but not what they drew
            judge_draw(self, expected,
                       8 * bound_of(self, logits_part(self)) *
                           root_mean_square(expected, NULL, vocab),
                       self->plain.tokens[positions[i] + 1], positions[i]);
    }
    self->verdict->patterns_judged++;
    return reach_state(self, length, error);
}

// Returns the values in all of them. `parts` has room for the most that there can be.
static size_t list_parts(model_judge *self) {
    const model_layout *layout = &self->plain.model->layout;
    int64_t values = 0;
    for (int layer = 0; layer < layout->layer_count; layer++) {
        const state_shape *shapes = layout->layers[layer].needs.states;
        for (int i = 0; i < MOST_STATES && shapes[i].name; i++) {
            int64_t count = shapes[i].heads * shapes[i].head_dim;
            self->parts[self->part_count++] =
                (row_part){.name = shapes[i].name,
                           .cache = self->plain.state.layers[layer].tensors[i],
                           .block = layout->layers[layer].block,
                           .first = values,
                           .count = count};
            values += count;
        }
        const recurrent_shape *recurrent = layout->layers[layer].needs.recurrent;
        for (int i = 0; i < MOST_STATES && recurrent[i].name; i++) {
            self->parts[self->part_count++] =
                (row_part){.name = recurrent[i].name,
                           .cache = self->plain.state.layers[layer].recurrent[i],
                           .is_recurrent = true,
                           .block = layout->layers[layer].block,
                           .first = values,
                           .count = recurrent_values(&recurrent[i])};
            values += recurrent_values(&recurrent[i]);
        }
        const router_log *log = &self->plain.passes.routers;
        if (!log->buffer || !routes_stack_of(&layout->layers[layer]).count)
            continue;
        self->parts[self->part_count++] =
            (row_part){.name = "router's logits",
                       .cache = router_log_at(log, layout->layers[layer].block, 0),
                       .is_of_last_row = layer > layout->last_with_state,
                       .block = layout->layers[layer].block,
                       .first = values,
                       .count = log->experts};
        values += log->experts;
    }
    self->parts[self->part_count++] = (row_part){.is_of_last_row = true,
                                                 .block = self->config->blocks,
                                                 .first = values,
                                                 .count = self->config->vocab};
    return (size_t)(values + self->config->vocab);
}

// The least roundoff is what a 16-bit cache does to a value that is all but a tie.
assay_status model_check_copy(assay_sequence *sequence, double roundoff, const int64_t *positions,
                              int count, int32_t drawn, verdict *verdict, assay_error *error) {
    assay_type cache = sequence->state.options.type;
    bool is_coarse = cache == ASSAY_F8_E4M3;
    int64_t first_drawn = sequence->length - sequence->report.decoded;
    model_judge self = {.sequence = sequence,
                        .chunked = first_drawn - PROMPT_TAIL,
                        .plain = with_own_passes(*sequence),
                        .config = &sequence->model->config,
                        .verdict = verdict,
                        .roundoff =
                            fmax(roundoff, cache == ASSAY_BF16 || is_coarse ? 0x1p-8 : 0x1p-11),
                        .coarse_cache = is_coarse ? 0x1p-4 : 0};
    self.plain.passes.settings = (op_settings){.math = ASSAY_MATH_EXACT, .variant = "plain"};
    self.plain.passes.routers.is_pinned = true;
    self.plain.options.cache = ASSAY_CACHE_F16; // any but the one that could replace what it shares

    size_t most_parts = (size_t)sequence->model->layout.layer_count * MOST_STATES + 1;
    self.parts = calloc(most_parts, sizeof *self.parts);
    if (!self.parts)
        return FAIL_NO_MEMORY(error);
    size_t values = list_parts(&self);
    self.tested = calloc(values, sizeof(float));
    self.expected = calloc(values, sizeof(float));
    self.usual_sizes = calloc(most_parts, sizeof(double));
    self.noisy = calloc(values, sizeof(float));
    self.movements = calloc(most_parts, sizeof(double));
    self.stored = calloc(values, sizeof(float));
    bool has_memory = self.tested && self.expected && self.noisy && self.usual_sizes &&
                      self.movements && self.stored;
    assay_status status = has_memory
                              ? judge_rows(&self, positions, count, first_drawn, drawn, error)
                              : FAIL_NO_MEMORY(error);
    passes_drop(&self.plain.passes);
    free(self.parts);
    free(self.tested);
    free(self.expected);
    free(self.usual_sizes);
    free(self.noisy);
    free(self.movements);
    free(self.stored);
    return status;
}

assay_status model_check(assay_sequence *sequence, const int64_t *positions, int count,
                         int32_t drawn, verdict *verdict, assay_error *error) {
    double roundoff = 0;
    for (int pass = 0; pass < MOST_PASSES; pass++)
        roundoff = fmax(roundoff, model_roundoff(sequence->passes.recorded[pass].batch));
    return model_check_copy(sequence, roundoff, positions, count, drawn, verdict, error);
}
