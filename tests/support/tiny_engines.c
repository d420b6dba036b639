#include "support/tiny_engines.h"

#include <stdio.h>
#include <stdlib.h>

assay_engine *tiny_engine(const assay_model *model, const assay_engine_options *options) {
    static assay_engine *latest;
    assay_error error;
    assay_engine_free(latest);
    latest = model ? assay_engine_new(model, options, &error) : NULL;
    REQUIRE(latest || !model, "%s", error.message);
    return latest;
}

void engine_ask(assay_engine *engine, assay_request request, answer *heard) {
    assay_error error;
    *heard = (answer){0};
    request.size = sizeof request;
    request.user = heard;
    ASSERT_OK(assay_engine_add(engine, &request, &heard->id, &error), &error);
}

// ---- The audit ----

// `holders` is what the requests and the steps account for. Frees it.
static void audit_pool(const page_pool *pool, int32_t *holders) {
    int32_t held = 0, cached = 0, wrong = 0;
    for (int32_t page = 0; page < pool->count; page++) {
        wrong += pool->entries[page].holders != holders[page];
        held += holders[page] > 0;
        cached += holders[page] == 0 && pool->entries[page].serial;
    }
    free(holders);
    assert_int_equal(wrong, 0);
    assert_int_equal(pool->held, held);
    assert_int_equal(pool->cached, cached);
}

static int32_t *no_holders(const page_pool *pool) {
    int32_t *holders = calloc((size_t)pool->count + 1, sizeof *holders);
    REQUIRE(holders, "no memory");
    return holders;
}

static void audit_pages(const assay_engine *engine, page_group group) {
    const page_pool *pool = &engine->cache.pools[group];
    int32_t *holders = no_holders(pool);
    for (int i = 0; i < engine->running_count; i++) {
        const text_holding *holding = &engine->requests[i]->holding;
        const page_run *run = &holding->runs[group];
        assert_true(run->end * PAGE_TOKENS >= engine->requests[i]->computed);
        for (int64_t index = run->first; index < run->end; index++) {
            holders[run->pages[index]]++;
            if (index >= holding->published) // it may still be written, so nobody else has it
                assert_int_equal(pool->entries[run->pages[index]].holders, 1);
        }
    }
    audit_pool(pool, holders);
}

static void audit_slots(const assay_engine *engine) {
    int32_t *holders = no_holders(&engine->cache.slots);
    for (int i = 0; i < engine->running_count && engine->cache.slots.count; i++) {
        const text_holding *holding = &engine->requests[i]->holding;
        holders[holding->own_slot]++;
        if (holding->state_slot != NO_PAGE && holding->state_slot != holding->own_slot)
            holders[holding->state_slot]++;
    }
    for (int64_t i = 0; i < engine->flying.part_count; i++)
        if (engine->flying.parts[i].takes_snapshot)
            holders[engine->flying.parts[i].write_slot]++;
    audit_pool(&engine->cache.slots, holders);
}

static void audit(const assay_engine *engine) {
    assert_in_range(engine->running_count, 0, engine->info.sequences);
    assert_in_range(engine->flying.rows, 0, engine->info.chunk);
    for (page_group group = 0; group < paged_cache_groups(&engine->cache); group++)
        audit_pages(engine, group);
    audit_slots(engine);
    assay_engine_counts counts = assay_engine_count(engine);
    assert_int_equal(counts.running + counts.waiting + counts.finished + counts.cancelled +
                         counts.failed,
                     engine->last_id);
}

// ---- Listening ----

static void hear(const assay_event *event) {
    answer *heard = event->user;
    assert_int_equal(event->request, heard->id);
    assert_false(heard->finish || heard->is_cancelled);
    assert_true(event->token >= 0 || event->finish);
    assert_int_equal(event->text[event->bytes], 0);
    size_t used = strlen(heard->text);
    snprintf(heard->text + used, sizeof heard->text - used, "%s", event->text);
    snprintf(heard->failure, sizeof heard->failure, "%s", event->failure ? event->failure : "");
    if (event->token >= 0) {
        REQUIRE(heard->count < LONGEST_ANSWER, "the answer is too long to keep");
        for (int i = 0; i < event->top_count && i < TOP_KEPT; i++) {
            heard->top_tokens[heard->count][i] = event->top_tokens[i];
            heard->top_logprobs[heard->count][i] = event->top_logprobs[i];
        }
        heard->logprobs[heard->count] = event->logprob;
        heard->tokens[heard->count++] = event->token;
    }
    assert_int_equal(event->usage.generated_tokens, heard->count);
    heard->finish = event->finish;
    heard->stop = event->stop;
    heard->usage = event->usage;
}

void engine_step_once(assay_engine *engine) {
    assay_error error;
    const assay_step *step = assay_engine_step(engine, &error);
    REQUIRE(step, "%s", error.message);
    for (size_t i = 0; i < step->event_count; i++)
        hear(&step->events[i]);
    audit(engine);
}

void engine_run_out(assay_engine *engine) {
    for (int steps = 0; assay_engine_is_busy(engine); steps++) {
        REQUIRE(steps < 20000, "the engine makes no progress");
        engine_step_once(engine);
    }
    assert_int_equal(assay_engine_count(engine).pages_used, 0);
}

answer engine_answer_alone(assay_engine *engine, assay_request request) {
    answer heard;
    engine_ask(engine, request, &heard);
    engine_run_out(engine);
    return heard;
}
