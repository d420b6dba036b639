// assay_generate. The newest token is always drawn but not yet in the sequence: appending it is
// what draws the next.
#include <inttypes.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "engine/sequence.h"
#include "engine/writer.h"

typedef struct generator {
    assay_sequence *sequence;
    assay_generation given;
    assay_generation_report *report;
    answer_writer writer;
    int32_t newest;
} generator;

// Hands the next token to the caller, and tells whether the text goes on. It is at `position`.
static bool emit(generator *self, int32_t token, int64_t position) {
    const assay_generation *given = &self->given;
    assay_generation_report *report = self->report;
    self->newest = token;
    if (given->tokenizer && assay_tokenizer_is_end(given->tokenizer, token)) {
        report->stop = ASSAY_STOP_END;
        return false;
    }
    span piece = writer_add(&self->writer, token);
    report->generated++;
    if (given->visit && !given->visit(token, piece.data, piece.length, given->user))
        report->stop = ASSAY_STOP_VISITOR;
    else if (self->writer.filter.has_stopped)
        report->stop = ASSAY_STOP_STRING;
    else if (report->generated == given->most_tokens)
        report->stop = ASSAY_STOP_COUNT;
    else if (position == self->sequence->options.context)
        report->stop = ASSAY_STOP_CONTEXT;
    else
        return true;
    return false;
}

// How many tokens the next pass or round may draw, of the `most` that it could.
static int room_for(const generator *self, int most) {
    int64_t room = self->sequence->options.context - self->sequence->length;
    if (self->given.most_tokens)
        room = min_i64(room, self->given.most_tokens - self->report->generated);
    return (int)min_i64(room, most);
}

// The CPU finishes a step before its submit returns, so it has nothing to gain from a round. And a
// speculator wants to see each token, in case a draft follows from it.
static int choose_steps(const generator *self) {
    const assay_sequence *sequence = self->sequence;
    if (sequence->round_steps)
        return sequence->round_steps;
    if (sequence->is_on_host || self->given.speculate)
        return 1;
    return steps_in_round(sequence->step_us);
}

static assay_status decode(generator *self, int32_t *drawn, int *count, assay_error *error) {
    *count = room_for(self, choose_steps(self));
    double start_us = clock_us();
    TRY(sequence_decode(self->sequence, self->newest, count, drawn, error));
    self->sequence->step_us = (clock_us() - start_us) / *count;
    return ASSAY_OK;
}

// Each row draws what it would have drawn alone, so a draft counts for as long as it is just that.
// With nothing to draft, or a draft that does not fit the cache, `*count` is 0.
static assay_status speculate(generator *self, int32_t *drawn, int *count, assay_error *error) {
    assay_sequence *sequence = self->sequence;
    *count = 0;
    if (sequence->length + FEW_ROWS > sequence->options.context)
        return ASSAY_OK;
    int32_t rows[FEW_ROWS] = {self->newest};
    sequence->tokens[sequence->length] = self->newest;
    int drafted = draft_tokens(sequence->tokens, sequence->length + 1, room_for(self, FEW_ROWS) - 1,
                               rows + 1);
    if (drafted == 0)
        return ASSAY_OK;
    int verified = drafted + 1;
    TRY(sequence_verify(sequence, rows, &verified, drawn, error));
    if (verified == 0)
        return ASSAY_OK;
    for (*count = 1; *count <= drafted && rows[*count] == drawn[*count - 1];)
        ++*count;
    self->report->drafted += drafted;
    self->report->accepted += *count - 1;
    return ASSAY_OK;
}

// `*is_whole` is false if the caller has stopped it.
static assay_status prefill(generator *self, int32_t *drawn, bool *is_whole, assay_error *error) {
    assay_sequence *sequence = self->sequence;
    const int32_t *prompt = self->given.prompt;
    int64_t count = (int64_t)self->given.prompt_count, shared = 0;
    while (shared < min_i64(count - 1, sequence->length) &&
           prompt[shared] == sequence->tokens[shared])
        shared++;
    assay_sequence_rewind(sequence, (size_t)shared);
    TRY(sequence_reserve(sequence, count, error));
    TRY(sequence_suit_rope(sequence, count, error));
    const assay_generation *given = &self->given;
    int64_t most = given->keeps_reading ? sequence->options.chunk : count;
    int64_t tail = sequence->state.snapshots.count ? count - PROMPT_TAIL : 0;
    bool has_pin = false;
    for (*is_whole = true; *is_whole && sequence->length < count;) {
        if (!has_pin && sequence->length >= tail)
            snapshots_pin(&sequence->state.snapshots, sequence->length);
        has_pin = sequence->length >= tail;
        int64_t taken = min_i64(most, (has_pin ? count : tail) - sequence->length);
        TRY(sequence_prefill(sequence, prompt + sequence->length, taken, drawn, error));
        self->report->prefilled += taken;
        *is_whole =
            sequence->length == count || !given->keeps_reading || given->keeps_reading(given->user);
    }
    return ASSAY_OK;
}

// Hands over what the decoder and the filter still hold.
static assay_status finish_text(generator *self, assay_error *error) {
    const assay_generation *given = &self->given;
    span rest;
    TRY(writer_finish(&self->writer, self->report->stop == ASSAY_STOP_END, &rest, error));
    if (rest.length > 0 && given->visit && self->report->stop != ASSAY_STOP_VISITOR)
        given->visit(-1, rest.data, rest.length, given->user);
    return ASSAY_OK;
}

static assay_status write_text(generator *self, assay_error *error) {
    assay_sequence *sequence = self->sequence;
    int32_t drawn[FEW_ROWS] = {0};
    double start_us = clock_us();
    sampler *sampler = &sequence->passes.sampler;
    TRY(sampler_count_prompt(sampler, sequence->model, FEW_ROWS, self->given.prompt,
                             self->given.prompt_count, error));
    self->given.speculate = self->given.speculate && sequence_reserve_draft(sequence);
    bool is_whole;
    TRY(prefill(self, drawn, &is_whole, error));
    self->report->prefill_us = clock_us() - start_us;
    if (!is_whole) {
        self->report->stop = ASSAY_STOP_VISITOR;
        return ASSAY_OK;
    }

    start_us = clock_us();
    TRY(sampler_count_drawn(sampler, drawn[0], error));
    for (bool goes_on = emit(self, drawn[0], sequence->length); goes_on;) {
        int64_t length = sequence->length;
        int count = 0;
        if (self->given.speculate)
            TRY(speculate(self, drawn, &count, error));
        if (count == 0)
            TRY(decode(self, drawn, &count, error));
        for (int i = 0; i < count && goes_on; i++, self->report->decoded++) {
            TRY(sampler_count_drawn(sampler, drawn[i], error));
            goes_on = emit(self, drawn[i], ++length);
        }
        // A wrong draft, or what follows the end.
        TRY(sequence_take_back(sequence, length, 0, error));
    }
    self->report->decode_us = clock_us() - start_us;
    return finish_text(self, error);
}

static assay_status generate(generator *self, const assay_generation *generation,
                             assay_error *error) {
    const assay_generation *given = &self->given;
    if (!generation)
        return REFUSE(error, "the generation is NULL");
    TRY(CHECK_STRUCT_SIZE(assay_generation, generation->size, error));
    self->given = *generation;
    assay_status status =
        sequence_check_tokens(self->sequence, given->prompt, given->prompt_count, 0, error);
    TRY(error_context(error, status, "the prompt"));
    if (given->most_tokens < 0)
        return REFUSE(error, "most_tokens is %" PRId64 ", below 0", given->most_tokens);
    TRY(writer_check_stops(given->tokenizer, given->stops, given->stop_count, error));
    TRY(writer_open(&self->writer, given->tokenizer, given->continues, given->stops,
                    given->stop_count, error));
    self->report = &self->sequence->report;
    *self->report = (assay_generation_report){0};
    self->sequence->seed = given->seed;
    passes_set_sampling(&self->sequence->passes, sampling_of(given));
    status = write_text(self, error);
    if (status != ASSAY_OK) {
        // The settings may be what was refused. Lack of memory leaves no doubt about the cache.
        passes_set_sampling(&self->sequence->passes, (assay_sampling){0});
        assay_sequence_rewind(self->sequence, status == ASSAY_ERROR_MEMORY ? SIZE_MAX : 0);
    }
    return status;
}

const assay_generation_report *
assay_generate(assay_sequence *sequence, const assay_generation *generation, assay_error *error) {
    generator self = {sequence};
    assay_status status = generate(&self, generation, error);
    writer_close(&self.writer);
    return status == ASSAY_OK ? self.report : NULL;
}
