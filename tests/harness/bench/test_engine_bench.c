// The benchmark of many sequences must pass every kind of model, and catch a text that was spoilt.
#include <math.h>
#include <stdlib.h>

#include "harness/bench/engine_check.h"
#include "support/suspects.h"
#include "support/tiny_engines.h"

static testbed on_cpu, *const bed = &on_cpu;

static result time_phase(assay_engine *engine, model_bench *model, int phase) {
    test_runner bench;
    test_runner_open(&bench, RUN_CHECK);
    ASSERT_OK(limits_make_eviction(bench.runner.device, &bench.runner.limits, &bed->error),
              &bed->error);
    bench.runner.limits.read_gb_per_s = bench.runner.limits.f32_tflop_per_s = 1e9;
    result timed;
    ASSERT_OK(engine_bench_run(model, &bench.runner, engine, phase, &timed, &bed->error),
              &bed->error);
    test_runner_close(&bench);
    REQUIRE(timed.timing, "%s: %s", model->name, timed.subject.verdict.message);
    assert_true(timed.subject.verdict.patterns_judged > 0);
    double tokens = model->phases[phase].tokens_per_s * timed.timing->time_us.median / 1e6;
    if (phase == PHASE_DECODE)
        assert_int_equal(llround(tokens), engine->info.sequences);
    free(timed.timing);
    return timed;
}

// Every other one is run as on a GPU.
TEST(every_kind_of_model_passes) {
    static const char *const names[] = {"llama",  "gemma3",   "phi3",           "qwen35moe",
                                        "qwen35", "gemma4",   "gemma4_experts", "gpt_oss",
                                        "qwen3",  "qwen3_moe"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const assay_model *tiny = tiny_open(bed, tiny_model(names[i], (tiny_style){0}).string, 0);
        model_bench model = {0};
        model_bench_start(&model, names[i], tiny, 35, 5);
        assay_engine *engine = engine_bench_open(
            &model, tiny,
            *ASSAY_ENGINE(.context = 64, .sequences = i == 7 ? 1 : 4, .chunk = 24,
                          .cache = i == 8 ? ASSAY_CACHE_F8_E4M3 : ASSAY_CACHE_AUTO),
            &bed->error);
        REQUIRE(engine, "%s", bed->error.message);
        engine->runs_ahead = i % 2;
        time_phase(engine, &model, PHASE_PREFILL);
        result decode = time_phase(engine, &model, PHASE_DECODE);
        assay_engine_free(engine);
        const int64_t slot = 3 * 2 * 2 * 64 * 2; // and a step sees 36 to 40 positions of each text
        if (i == 0)
            assert_int_equal((int64_t)decode.bytes, tiny->token_bytes + 4 * 38 * slot);
    }
}

typedef struct watched {
    assay_engine *engine;
    engine_witness witness;
    answer heard[2];
} watched;

static assay_status copy_first(void *user, assay_error *error) {
    watched *self = user;
    const step_part *part = self->engine->flying.parts;
    if (part->request->given.user != self->heard || request_rows_due(part->request) > 0)
        return ASSAY_OK;
    return witness_copy(&self->witness, self->engine, part, error);
}

// Two texts exchange their first pages for some steps.
static verdict judge_with_swap(assay_cache cache, int first_step, int steps) {
    enum { PROMPT = 20, DRAWN = 3 };
    const assay_model *model = tiny_open(bed, tiny_model("llama", (tiny_style){0}).string, 0);
    watched run = {tiny_engine(model, ASSAY_ENGINE(.cache = cache, .no_prefix_reuse = true))};
    ASSERT_OK(witness_open(&run.witness, run.engine, PROMPT + DRAWN - 1, &bed->error), &bed->error);
    run.engine->probe = (engine_probe){.watch = copy_first, .user = &run};
    for (int i = 0; i < 2; i++)
        engine_ask(run.engine,
                   (assay_request){.prompt = tiny_tokens() + PROMPT * i,
                                   .prompt_count = PROMPT,
                                   .most_tokens = DRAWN},
                   &run.heard[i]);
    for (int step = 0; step < DRAWN; step++) {
        if (steps > 0 && (step == first_step || step == first_step + steps)) {
            int32_t *one = run.engine->requests[0]->holding.runs[PAGES_WHOLE].pages, page = *one;
            int32_t *other = run.engine->requests[1]->holding.runs[PAGES_WHOLE].pages;
            *one = *other;
            *other = page;
        }
        engine_step_once(run.engine);
    }
    int32_t tokens[PROMPT + DRAWN];
    memcpy(tokens, tiny_tokens(), PROMPT * sizeof *tokens);
    memcpy(tokens + PROMPT, run.heard->tokens, DRAWN * sizeof *tokens);
    verdict verdict = {0};
    ASSERT_OK(witness_judge(&run.witness, run.engine, tokens, DRAWN, 1, &verdict, &bed->error),
              &bed->error);
    witness_close(&run.witness);
    return verdict;
}

TEST(a_page_of_another_text_fails) {
    static const assay_cache caches[] = {ASSAY_CACHE_BF16, ASSAY_CACHE_F8_E4M3};
    for (int i = 0; i < COUNT_OF(caches); i++) {
        assert_int_equal(judge_with_swap(caches[i], 0, 0).fault, FAULT_NONE);
        assert_int_equal(judge_with_swap(caches[i], 1, 1).fault, FAULT_WRONG);
        assert_int_equal(judge_with_swap(caches[i], 1, 2).fault, FAULT_WRONG);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_model_passes),
        cmocka_unit_test(a_page_of_another_text_fails),
    };
    return tiny_run_on_cpu(bed, tests, COUNT_OF(tests));
}
