// Advancing a sequence: choosing passes, and running them.
//
// A pass raises its clamp flag if a key or a value is too large for the cache, or if no logit is a
// number. Nothing that it computed is used until the flag has been read.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "engine/arguments.h"
#include "engine/sequence.h"

#define FAIL_NOT_FINITE(error) FAIL(error, ASSAY_ERROR_FILE, LOGITS_ARE_NOT_FINITE)

// A GPU compiles kernels and builds a graph for each pass, so it gets few sizes: 1, 8, 32, 128 and
// so on, padded if that is at most half. The CPU pays for rows, and nothing for a new pass.
static int64_t choose_rows(const assay_sequence *self, int64_t count, int64_t most) {
    if (self->is_on_host || count == 1 || count >= most)
        return min_i64(count, most);
    int64_t smaller = 1, rows = FEW_ROWS;
    for (; rows < count; rows *= 4)
        smaller = rows;
    rows = min_i64(rows, most);
    bool fits = self->length + rows <= self->options.context;
    return fits && (2 * count > rows || smaller == 1) ? rows : smaller;
}

static float uniform_after(const assay_sequence *self, int64_t position) {
    return sampling_uniform_after(self->seed, position);
}

// Call this before the passes that write so many more positions.
static assay_status begin_writing(assay_sequence *self, int64_t rows, assay_error *error) {
    TRY(sequence_reserve_state(self, self->length + rows, error));
    passes_set_length(&self->passes, self->length + rows);
    self->state.written = max_i64(self->state.written, self->length + rows);
    return ASSAY_OK;
}

// Says where a pass finds the recurrent state, and where it leaves that after `tokens` more. If the
// pass is not used, the next claim forgets what it left.
static void claim_snapshots(assay_sequence *self, int64_t tokens, bool after_each, slot *inputs) {
    snapshot_set *snapshots = &self->state.snapshots;
    int64_t start = self->length;
    snapshots_cut_back(snapshots, start);
    inputs->read_snapshot = snapshots_find(snapshots, start);
    inputs->write_snapshot = snapshots_claim(snapshots, start, start + tokens);
    for (int row = 0; row < FEW_ROWS; row++)
        inputs->row_snapshots[row] = after_each && row + 1 < tokens
                                         ? snapshots_claim(snapshots, start, start + row + 1)
                                         : NO_SNAPSHOT;
}

// Runs one pass over `count` tokens, and the padding that makes up its rows. It appends them unless
// the pass was clamped.
static assay_status run_pass(assay_sequence *self, const int32_t *tokens, int64_t count,
                             pass_shape shape, bool is_draft, bool *clamped, assay_error *error) {
    TRY(begin_writing(self, shape.rows, error));
    slot *first = self->passes.inputs->slots;
    *first = (slot){.position = (int32_t)self->length,
                    .last_row = (int32_t)count - 1,
                    .last_position = (int32_t)(self->length + count - 1),
                    .live_rows = (int32_t)count,
                    .drawn = {tokens[0]}};
    claim_snapshots(self, count, is_draft, first);
    for (int row = 0; row < FEW_ROWS; row++)
        first->uniforms[row] =
            uniform_after(self, self->length + (shape.every_row ? row : count - 1));
    for (int64_t row = 0; row < shape.rows; row++)
        self->passes.inputs->tokens[row] = tokens[min_i64(row, count - 1)];
    TRY(passes_write_inputs(&self->passes, shape.rows, error));
    TRY(passes_submit(&self->passes, &self->state, shape, error));
    TRY(passes_read_clamped(&self->passes, shape, clamped, error));
    if (!*clamped) {
        memmove(self->tokens + self->length, tokens, (size_t)count * sizeof *tokens);
        self->length += count;
    }
    return ASSAY_OK;
}

static assay_status read_drawn(const assay_sequence *self, int count, int32_t *drawn,
                               assay_error *error) {
    return assay_buffer_read(self->passes.device_inputs, sizeof(slot) + offsetof(slot, drawn),
                             drawn, (size_t)count * sizeof *drawn, error);
}

static assay_status read_logits(const assay_sequence *self, int64_t rows, float *logits,
                                assay_error *error) {
    int64_t count = rows * self->model->config.vocab;
    TRY(assay_buffer_read(self->passes.activations[LOGITS].buffer, 0, logits,
                          (size_t)count * sizeof *logits, error));
    int finite = 1;
    for (int64_t i = 0; i < count; i++)
        finite &= fabsf(logits[i]) < INFINITY;
    return finite ? ASSAY_OK : FAIL_NOT_FINITE(error);
}

static assay_status check_first_logits(const assay_sequence *self, assay_error *error) {
    float *logits = malloc((size_t)self->model->config.vocab * sizeof *logits);
    assay_status status = logits ? read_logits(self, 1, logits, error) : FAIL_NO_MEMORY(error);
    free(logits);
    return status;
}

static assay_status explain_clamping(const assay_sequence *self, assay_error *error) {
    TRY(check_first_logits(self, error));
    if (self->state.options.type != ASSAY_F16)
        return FAIL_NOT_FINITE(error);
    return FAIL(error, ASSAY_ERROR_ARGUMENT,
                "a key or a value is beyond ±65,504, which the f16 cache that was asked for cannot "
                "hold; choose bf16 or f32, or leave the choice open");
}

// With `logits`, those of every token are written there. It stops at a pass that was clamped.
static assay_status append_until_clamped(assay_sequence *self, const int32_t *tokens, int64_t count,
                                         float *logits, bool *clamped, assay_error *error) {
    int64_t most = logits ? min_i64(self->options.chunk, LOGIT_ROWS) : self->options.chunk;
    *clamped = false;
    for (int64_t done = 0, taken; done < count && !*clamped; done += taken) {
        pass_shape shape = {choose_rows(self, count - done, most), .every_row = logits != NULL};
        taken = min_i64(shape.rows, count - done);
        TRY(run_pass(self, tokens + done, taken, shape, false, clamped, error));
        if (logits && !*clamped)
            TRY(read_logits(self, taken, logits + done * self->model->config.vocab, error));
    }
    return ASSAY_OK;
}

static assay_status append(assay_sequence *self, const int32_t *tokens, int64_t count,
                           float *logits, assay_error *error) {
    int64_t earlier = self->length;
    bool clamped;
    TRY(sequence_reserve(self, earlier + count, error));
    TRY(append_until_clamped(self, tokens, count, logits, &clamped, error));
    if (clamped && sequence_can_widen(self)) {
        passes_drop(&self->passes);
        self->length = 0;
        TRY(state_widen(&self->state, earlier + count, error));
        TRY(append_until_clamped(self, self->tokens, earlier, NULL, &clamped, error));
        if (!clamped)
            TRY(append_until_clamped(self, tokens, count, logits, &clamped, error));
    }
    return clamped ? explain_clamping(self, error) : ASSAY_OK;
}

static bool is_long_text(const assay_sequence *self, int64_t length) {
    return rope_is_long(&self->model->config.rope, length);
}

assay_status sequence_suit_rope(assay_sequence *self, int64_t length, assay_error *error) {
    if (is_long_text(self, length) == self->passes.is_long_text)
        return ASSAY_OK;
    TRY(sequence_reserve(self, length, error));
    passes_drop(&self->passes);
    self->passes.is_long_text = is_long_text(self, length);
    int64_t held = self->length;
    assay_sequence_rewind(self, 0);
    return append(self, self->tokens, held, NULL, error);
}

// The first prompt would otherwise wait for the compiler at each size of pass in turn, and so would
// the step after it.
static assay_status compile_ahead(assay_sequence *self, int64_t count, assay_error *error) {
    pass_shape shapes[8] = {{.rows = 1}};
    int found = 1;
    int64_t positions = count;
    for (int64_t left = count, rows; left > 1 && found < COUNT_OF(shapes); left -= rows) {
        rows = choose_rows(self, left, self->options.chunk);
        positions = max_i64(positions, rows);
        if (rows != shapes[found - 1].rows)
            shapes[found++] = (pass_shape){.rows = rows};
    }
    if (self->state.snapshots.count && positions >= FEW_ROWS && found < COUNT_OF(shapes))
        shapes[found++] = (pass_shape){.rows = FEW_ROWS}; // the end of a prompt comes apart
    TRY(sequence_reserve_state(self, self->length + positions, error));
    passes_set_length(&self->passes, self->length + count + 1);
    return passes_compile(&self->passes, &self->state, shapes, found, error);
}

// A draw passes over a logit that is NaN. One that comes of the output matrix is so in every row,
// so a sequence looks at its first.
assay_status sequence_prefill(assay_sequence *self, const int32_t *tokens, int64_t count,
                              int32_t *drawn, assay_error *error) {
    if (!self->is_on_host && !self->has_finite_logits)
        TRY(compile_ahead(self, count, error));
    TRY(append(self, tokens, count, NULL, error));
    if (!self->has_finite_logits)
        TRY(check_first_logits(self, error));
    self->has_finite_logits = true;
    return read_drawn(self, 1, drawn, error);
}

// The token that did not fit may be a wrong draft, or lie past the end of the text. So neither of
// the next two widens the cache for it, and the text does not depend on how far they ran ahead.

assay_status sequence_verify(assay_sequence *self, const int32_t *tokens, int *count,
                             int32_t *drawn, assay_error *error) {
    pass_shape shape = {self->is_on_host ? *count : FEW_ROWS, .every_row = true};
    if (is_long_text(self, self->length + *count) != self->passes.is_long_text) {
        *count = 0;
        return ASSAY_OK;
    }
    bool clamped;
    TRY(sequence_reserve(self, self->length + *count, error));
    TRY(run_pass(self, tokens, *count, shape, true, &clamped, error));
    *count = clamped ? 0 : *count;
    return clamped ? ASSAY_OK : read_drawn(self, *count, drawn, error);
}

assay_status sequence_decode(assay_sequence *self, int32_t token, int *steps, int32_t *drawn,
                             assay_error *error) {
    TRY(sequence_suit_rope(self, self->length + 1, error));
    while (is_long_text(self, self->length + *steps) != self->passes.is_long_text)
        --*steps;
    TRY(sequence_reserve(self, self->length + *steps, error));
    TRY(begin_writing(self, *steps, error));
    slot *slots = self->passes.inputs->slots;
    for (int step = 0; step < *steps; step++)
        slots[step] = (slot){.position = (int32_t)self->length + step,
                             .uniforms = {uniform_after(self, self->length + step)},
                             .live_rows = 1};
    slots[0].drawn[0] = token;
    claim_snapshots(self, *steps, false, slots);
    for (int step = 1; step < *steps; step++) // the rest of a round works in place
        slots[step].read_snapshot = slots[step].write_snapshot = slots[0].write_snapshot;
    TRY(passes_write_inputs(&self->passes, 0, error));
    for (int step = 0; step < *steps; step++)
        TRY(passes_submit(&self->passes, &self->state, (pass_shape){.rows = 1, .step = step},
                          error));
    // All the flags, since reading clears one, and each while the later steps still run.
    int sound = *steps;
    for (int step = 0; step < *steps; step++) {
        bool clamped;
        TRY(passes_read_clamped(&self->passes, (pass_shape){.rows = 1, .step = step}, &clamped,
                                error));
        sound = clamped && step < sound ? step : sound;
    }
    TRY(assay_buffer_read(self->passes.device_inputs, 0, slots, sizeof self->passes.inputs->slots,
                          error));
    *steps = sound ? sound : 1;
    if (sound == 0)
        return sequence_prefill(self, &token, 1, drawn, error);
    for (int step = 0; step < sound; step++) {
        self->tokens[self->length++] = slots[step].drawn[0];
        drawn[step] = slots[step + 1].drawn[0];
    }
    return sequence_take_back(self, self->length, 0, error); // from any step that was not sound
}

assay_status sequence_take_back(assay_sequence *self, int64_t length, int64_t prefilled,
                                assay_error *error) {
    assay_sequence_rewind(self, (size_t)length);
    while (self->length < length) {
        int64_t left = max_i64(prefilled - self->length, 1);
        pass_shape shape = {.rows = choose_rows(self, left, self->options.chunk)};
        int64_t count = min_i64(min_i64(shape.rows, left), length - self->length);
        bool clamped;
        TRY(run_pass(self, self->tokens + self->length, count, shape, false, &clamped, error));
        if (clamped)
            return explain_clamping(self, error);
    }
    return ASSAY_OK;
}

assay_status sequence_check_tokens(const assay_sequence *self, const int32_t *tokens, size_t count,
                                   int64_t earlier, assay_error *error) {
    if (!self || !tokens || count == 0)
        return REFUSE(error, "%s", self ? "there are no tokens" : "the sequence is NULL");
    if (count > (size_t)(self->options.context - earlier))
        return REFUSE(error, "%zu tokens do not fit in a context of %" PRId64,
                      count + (size_t)earlier, self->options.context);
    return check_token_ids(self->model, tokens, count, error);
}

assay_status assay_sequence_feed(assay_sequence *sequence, const int32_t *tokens, size_t count,
                                 float *logits, size_t logit_rows, assay_error *error) {
    TRY(sequence_check_tokens(sequence, tokens, count, sequence ? sequence->length : 0, error));
    if (logit_rows > count)
        return REFUSE(error, "%zu tokens cannot give %zu rows of logits", count, logit_rows);
    if (logit_rows && !logits)
        return REFUSE(error, "logits is NULL");
    TRY(sequence_reserve(sequence, sequence->length + (int64_t)count, error));
    TRY(sequence_suit_rope(sequence, sequence->length + (int64_t)count, error));
    size_t quiet = logit_rows == 1 ? count : count - logit_rows; // any pass gives its last row's
    TRY(append(sequence, tokens, (int64_t)quiet, NULL, error));
    return logit_rows == 1 ? read_logits(sequence, 1, logits, error)
                           : append(sequence, tokens + quiet, (int64_t)logit_rows, logits, error);
}
