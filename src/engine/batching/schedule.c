// Which requests run, and which of their rows go into the next step.
//
// First come, first served. Every running request that is decoding gets its row, and prompts share
// what is left of the chunk, oldest first. When pages run out, the youngest gives up all of its own
// and goes to the head of the queue. So the oldest always goes on, and nobody starves.
#include "engine/batching/engine.h"
#include "engine/batching/forecast.h"

// ---- Leaving ----

static void move_request(assay_engine *self, int from, int to) {
    engine_request *moved = self->requests[from];
    memmove((void *)(self->requests + from), (void *)(self->requests + from + 1),
            (size_t)(to - from) * sizeof(engine_request *));
    self->requests[to] = moved;
}

// It becomes the head of the queue.
static void stop_running(assay_engine *self, int index) {
    engine_request *request = self->requests[index];
    holding_end(&request->holding, &self->cache);
    request->is_running = false;
    move_request(self, index, --self->running_count);
}

static void evict(assay_engine *self, int index) {
    engine_request *request = self->requests[index];
    request->lost = max_i64(request->lost, request->computed);
    request->computed = 0;
    self->counts.evictions++;
    stop_running(self, index);
}

static void forget_request(engine_step *step, const engine_request *request) {
    for (step_part *part = step->parts; part < step->parts + step->part_count; part++)
        if (part->request == request)
            part->request = NULL;
}

static int index_of(const assay_engine *self, const engine_request *request) {
    int index = 0;
    while (self->requests[index] != request)
        index++;
    return index;
}

void engine_remove(assay_engine *self, engine_request *request) {
    int index = index_of(self, request);
    if (request->is_running) {
        stop_running(self, index);
        index = self->running_count;
    }
    move_request(self, index, --self->request_count);
    forget_request(&self->flying, request);
    forget_request(&self->planned, request);
    request_free(request);
}

void engine_restart_apart(assay_engine *self, engine_request *request) {
    if (request->is_running)
        evict(self, index_of(self, request));
    request->holding.keeps_apart = true;
    request->pending = 0;
    forget_request(&self->flying, request);
    forget_request(&self->planned, request);
}

void engine_clear_step(assay_engine *self, engine_step *step) {
    for (const step_part *part = step->parts; part < step->parts + step->part_count; part++)
        if (part->takes_snapshot)
            page_release(&self->cache.slots, part->write_slot);
    *step = (engine_step){.parts = step->parts};
}

// The recurrent state of a request cannot go back by a step, so all start again from their prefix.
void engine_isolate(assay_engine *self) {
    const engine_step *step = &self->flying;
    for (const step_part *part = step->parts; part < step->parts + step->part_count; part++)
        if (part->request)
            part->request->suspect_until = part->start + part->rows;
    while (self->running_count > 0)
        evict(self, self->running_count - 1);
    for (int i = 0; i < self->request_count; i++)
        self->requests[i]->pending = 0;
    engine_clear_step(self, &self->flying);
    engine_clear_step(self, &self->planned);
}

// ---- Admitting ----

static bool admit(assay_engine *self, engine_request *request, forecast *due) {
    request->is_long_text = rope_is_long(&self->model->config.rope, request->count);
    int64_t found = holding_begin(&request->holding, &self->cache, request->tokens, request->count,
                                  request->is_long_text);
    if (found < 0)
        return false;
    request->computed = found;
    forecast_add(due, &self->cache, request, self->info.chunk);
    // For the last few of a queue, the risk of an eviction costs less than waiting for a whole
    // turn.
    bool is_among_last = 4 * (self->request_count - self->running_count) < self->running_count;
    int64_t reach = is_among_last ? FORECAST_STEPS / 2 : FORECAST_STEPS;
    if (self->running_count > 0 && !forecast_fits(due, &self->cache, reach)) {
        holding_end(&request->holding, &self->cache);
        request->computed = 0;
        return false;
    }
    if (request->cached_tokens < 0) {
        request->cached_tokens = found;
        self->counts.prompt_tokens += request->count;
        self->counts.cached_tokens += found;
    }
    self->counts.recomputed_tokens += max_i64(request->lost - found, 0);
    request->lost = 0;
    request->is_running = true;
    self->running_count++;
    return true;
}

// None is admitted before a step has rows for it, by when more of its prefix may be in the cache.
static void admit_some(assay_engine *self) {
    int64_t most = min_i64(self->request_count, self->info.sequences);
    forecast due = {0};
    for (int i = 0; i < self->running_count && self->running_count < most; i++)
        forecast_add(&due, &self->cache, self->requests[i], self->info.chunk);
    while (self->running_count < most && due.rows < self->info.chunk)
        if (!admit(self, self->requests[self->running_count], &due))
            return;
}

// ---- Planning ----

static bool has_outgrown_rope(const assay_engine *self, const engine_request *request,
                              int64_t length) {
    return rope_is_long(&self->model->config.rope, length) != request->is_long_text;
}

// Only requests of one kind can share a step, and a suspect has it alone.
enum { SHORT_TEXT, LONG_TEXT, SUSPECT, KIND_COUNT };

static int kind_of(const engine_request *request) {
    if (request->computed < request->suspect_until)
        return SUSPECT;
    return request->is_long_text ? LONG_TEXT : SHORT_TEXT;
}

// The kinds that have rows due take turns, so none waits for pages that only another can free.
// Returns the oldest of the next kind, or NULL.
static const engine_request *take_turn(assay_engine *self) {
    const engine_request *oldest[KIND_COUNT] = {0};
    for (int i = self->running_count - 1; i >= 0; i--)
        if (request_rows_due(self->requests[i]) > 0)
            oldest[kind_of(self->requests[i])] = self->requests[i];
    for (int tries = 0; tries < KIND_COUNT; tries++) {
        self->turn = (self->turn + 1) % KIND_COUNT;
        if (oldest[self->turn])
            break;
    }
    return oldest[self->turn];
}

static int choose_passes(const assay_engine *self, const engine_request *request) {
    if (!self->runs_ahead || self->running_count > 1 || request_rows_due(request) > 1)
        return 1;
    int64_t length = request_length(request);
    int passes = (int)min_i64(steps_in_round(self->lone_pass_us), request->limit - length);
    while (has_outgrown_rope(self, request, length + passes - 1))
        passes--;
    return passes;
}

// Where a recurrent state is next worth keeping: where the text parts from an earlier one, and
// where the next turn of a chat will part from it. 0 if nowhere.
static int64_t next_snapshot(const assay_engine *self, const engine_request *request) {
    if (self->cache.slots.count == 0 || !self->cache.reuses_prefixes)
        return 0;
    int64_t tail = ((int64_t)request->given.prompt_count - PROMPT_TAIL) / PAGE_TOKENS * PAGE_TOKENS;
    int64_t first = min_i64(request->holding.known, tail);
    int64_t second = max_i64(request->holding.known, tail);
    return first > request->computed ? first : second > request->computed ? second : 0;
}

static void choose_slots(assay_engine *self, step_part *part, bool wants_snapshot) {
    text_holding *holding = &part->request->holding;
    int32_t snapshot = wants_snapshot ? page_take(&self->cache.slots) : NO_PAGE;
    page_hold(&self->cache.slots, snapshot); // for the part, and for the text that goes on from it
    part->takes_snapshot = snapshot != NO_PAGE;
    part->read_slot = holding->state_slot;
    part->write_slot = holding->state_slot = part->takes_snapshot ? snapshot : holding->own_slot;
}

// Evicts younger requests, and at last this one, until there are pages. Returns whether it runs.
static bool make_room(assay_engine *self, engine_request *request, int64_t positions) {
    while (request->is_running && !holding_reserve(&request->holding, &self->cache, positions))
        evict(self, self->running_count - 1);
    return request->is_running;
}

static void add_part(assay_engine *self, engine_request *request, int64_t most_rows) {
    engine_step *step = &self->planned;
    int64_t due = request_rows_due(request), snapshot = next_snapshot(self, request);
    int64_t rows = min_i64(snapshot ? snapshot - request->computed : due, most_rows);
    int passes = choose_passes(self, request);
    step_part part = {.request = request,
                      .start = request->computed,
                      .rows = rows * passes,
                      .draws = rows == due ? passes : 0,
                      .history_start = step->history_count};
    bool has_penalty = part.draws && sampling_has_penalty(request->given.sampling);
    int64_t history_count = step->history_count + (has_penalty ? request_length(request) : 0);
    // Texts that share their pages can be longer in all than the cache, and so than the history.
    if (history_count > self->staging.history.count ||
        !make_room(self, request, part.start + part.rows))
        return;
    choose_slots(self, &part, part.start + part.rows == snapshot);
    request->computed += part.rows;
    request->pending += part.draws;
    step->parts[step->part_count++] = part;
    step->rows += rows;
    step->passes = passes;
    step->history_count = history_count;
}

// Snapshots that the step reads are given back only now, so that none of its parts writes them.
static void finish_plan(assay_engine *self) {
    engine_step *step = &self->planned;
    int64_t longest = 0;
    bool has_logprobs = false;
    for (const step_part *part = step->parts; part < step->parts + step->part_count; part++) {
        if (part->read_slot != part->request->holding.own_slot)
            page_release(&self->cache.slots, part->read_slot);
        longest = max_i64(longest, part->start + part->rows);
        has_logprobs |= part->draws && part->request->given.logprobs;
    }
    step->shape = engine_choose_shape(self, step->rows, step->part_count, longest);
    step->shape.is_long_text = step->parts[0].request->is_long_text;
    step->shape.is_greedy =
        step->rows == 1 && step->parts[0].request->given.sampling.temperature == 0;
    step->shape.has_penalties = step->history_count > 0;
    step->shape.has_logprobs = has_logprobs;
}

// Admitting comes first. So a request that is evicted here waits for the next plan, by when the
// step that is running has drawn its token.
void engine_plan(assay_engine *self) {
    admit_some(self);
    for (int i = self->running_count - 1; i >= 0; i--) {
        const engine_request *next = self->requests[i];
        if (request_rows_due(next) && has_outgrown_rope(self, next, request_length(next)))
            evict(self, i);
    }
    const engine_request *chosen = take_turn(self);
    if (!chosen)
        return;
    for (int i = 0; i < self->running_count; i++) {
        engine_request *next = self->requests[i];
        bool may_join = self->turn == SUSPECT ? next == chosen : kind_of(next) == self->turn;
        int64_t left_for_younger = self->running_count - 1 - i;
        may_join &=
            !self->probe.holds_answers || next->computed < (int64_t)next->given.prompt_count;
        if (may_join && request_rows_due(next) > 0)
            add_part(self, next, self->info.chunk - self->planned.rows - left_for_younger);
    }
    if (self->planned.part_count > 0)
        finish_plan(self);
}
