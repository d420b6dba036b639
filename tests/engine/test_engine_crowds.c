// Seeded crowds of requests that come, go, share prefixes and run out of pages. With `invariant`,
// each must get the bits that it gets alone. $ASSAY_CROWDS runs so many more crowds of each model,
// and every model on every device.
#include <inttypes.h>
#include <math.h>

#include "base/hash.h"
#include "support/tiny_engines.h"

enum { CROWD = 14, CONTEXT = 112, STEMS = 2 };

// Windows, recurrent layers, experts with sinks, shared caches, and LongRoPE.
static const char *const models[] = {"gemma3", "qwen35",    "gpt_oss",        "gemma4",   "phi3",
                                     "llama",  "qwen35moe", "gemma4_experts", "qwen3_moe"};

typedef struct dice {
    uint64_t seed, count;
} dice;

static int64_t roll(dice *self, int64_t low, int64_t high) {
    return low + (int64_t)(random_at(self->seed, self->count++) % (uint64_t)(high - low + 1));
}

typedef struct member {
    int32_t prompt[CONTEXT];
    assay_request request;
    answer alone, in_crowd;
} member;

// Its prompt begins as one of a few stems does.
static void draw_member(dice *dice, member *self) {
    static const assay_sampling manners[] = {
        {0},
        {.temperature = 0.9F, .top_k = 20, .top_p = 0.9F},
        {.temperature = 1.3F, .min_p = 0.02F, .frequency_penalty = 0.7F},
        {.repetition_penalty = 1.4F, .presence_penalty = 0.5F},
    };
    int64_t length = roll(dice, 1, 70), shared = roll(dice, length / 2, length);
    uint64_t stem = dice->seed + (uint64_t)roll(dice, 1, STEMS);
    for (int64_t i = 0; i < length; i++)
        self->prompt[i] =
            (int32_t)(i < shared ? (int64_t)(random_at(stem, (uint64_t)i) % TINY_VOCAB)
                                 : roll(dice, 0, TINY_VOCAB - 1));
    self->request = (assay_request){.prompt = self->prompt, .prompt_count = (size_t)length};
    self->request.most_tokens = roll(dice, 0, 5) ? roll(dice, 1, 40) : 0;
    self->request.sampling = manners[roll(dice, 0, COUNT_OF(manners) - 1)];
    self->request.seed = (uint64_t)roll(dice, 0, 1000);
    self->request.top_logprobs = roll(dice, 0, 2) ? TOP_KEPT : 0;
}

static assay_engine_counts run_crowd(assay_engine *engine, dice *dice, member *crowd, int count) {
    for (int asked = 0; asked < count;) {
        for (int64_t more = roll(dice, 0, 2); more > 0 && asked < count; more--, asked++) {
            engine_ask(engine, crowd[asked].request, &crowd[asked].in_crowd);
            // As if it had a tokenizer: the scheduler then expects too little.
            engine->requests[engine->request_count - 1]->may_end_early = roll(dice, 0, 3) > 0;
        }
        for (int64_t steps = roll(dice, 1, 4); steps > 0; steps--)
            engine_step_once(engine);
        if (asked == 0 || roll(dice, 0, 4) > 0)
            continue;
        answer *leaver = &crowd[roll(dice, 0, asked - 1)].in_crowd;
        assert_int_equal(assay_engine_cancel(engine, leaver->id),
                         !leaver->finish && !leaver->is_cancelled);
        leaver->is_cancelled = !leaver->finish;
    }
    engine_run_out(engine);
    return assay_engine_count(engine);
}

static bool is_as_alone(const member *self) {
    const answer *alone = &self->alone, *other = &self->in_crowd;
    size_t count = (size_t)other->count;
    return (other->is_cancelled ||
            (other->count == alone->count && other->finish == alone->finish)) &&
           memcmp(alone->tokens, other->tokens, count * sizeof *alone->tokens) == 0 &&
           memcmp(alone->top_tokens, other->top_tokens, count * sizeof *alone->top_tokens) == 0 &&
           hash_bytes(0, alone->logprobs, count * sizeof *alone->logprobs) ==
               hash_bytes(0, other->logprobs, count * sizeof *alone->logprobs) &&
           hash_bytes(0, alone->top_logprobs, count * sizeof *alone->top_logprobs) ==
               hash_bytes(0, other->top_logprobs, count * sizeof *alone->top_logprobs);
}

// On the CPU, every other crowd is run as a GPU would run it: ahead, padded, and in rounds.
static void try_crowd(testbed *bed, const assay_model *model, const char *name, assay_cache cache,
                      uint64_t seed, assay_engine_counts *sums) {
    dice dice = {seed};
    int count = is_in_software(bed) ? 4 : CROWD;
    member *crowd = testbed_memory(bed, count, sizeof *crowd);
    assay_engine_options options = *ASSAY_ENGINE(.context = CONTEXT, .invariant = true,
                                                 .no_prefix_reuse = true, .sequences = 1,
                                                 .chunk = bed->is_cpu           ? CONTEXT
                                                          : is_in_software(bed) ? 8
                                                                                : 32,
                                                 .cache = cache);
    assay_engine *engine = tiny_engine(model, &options);
    for (member *next = crowd; next < crowd + count; next++) {
        draw_member(&dice, next);
        if (is_in_software(bed))
            next->request.most_tokens = 6;
        next->alone = engine_answer_alone(engine, next->request);
    }
    sums->failed += assay_engine_count(engine).failed;
    sums->finished += assay_engine_count(engine).finished;

    options.no_prefix_reuse = seed % 7 == 6;
    options.sequences = bed->is_cpu ? roll(&dice, 2, 12) : is_in_software(bed) ? 2 : 8;
    options.chunk = options.sequences + (bed->is_cpu           ? roll(&dice, 0, 40)
                                         : is_in_software(bed) ? 6
                                                               : 24);
    options.cache_tokens = CONTEXT + roll(&dice, 0, CONTEXT);
    engine = tiny_engine(model, &options);
    engine->runs_ahead |= seed % 2;
    assay_engine_counts counts = run_crowd(engine, &dice, crowd, count);
    for (int i = 0; i < count; i++)
        REQUIRE(is_as_alone(&crowd[i]), "%s, seed %" PRIu64 ": request %d differs", name, seed, i);
    sums->evictions += counts.evictions;
    sums->cached_tokens += counts.cached_tokens;
    sums->cancelled += counts.cancelled;
    testbed_clear(bed);
}

DEVICE_TEST(a_request_has_the_same_bits_in_any_crowd) {
    int64_t more = environment_number("ASSAY_CROWDS", 0), crowds = (bed->is_cpu ? 4 : 1) + more;
    int count = bed->is_cpu || more ? COUNT_OF(models) : is_in_software(bed) ? 1 : 4;
    assay_engine_counts sums = {0};
    for (int i = 0; i < count; i++) {
        const assay_model *model = tiny_open(bed, tiny_model(models[i], (tiny_style){0}).string,
                                             i % 3 == 2 ? ASSAY_Q4_0 : ASSAY_F32);
        for (int64_t seed = i; seed < i + 101 * crowds; seed += 101)
            try_crowd(bed, model, models[i], seed % 3 == 2 ? ASSAY_CACHE_F8_E4M3 : ASSAY_CACHE_AUTO,
                      (uint64_t)seed, &sums);
    }
    assert_int_equal(sums.failed, 0);
    if (!is_in_software(bed))
        assert_true(sums.evictions > 0 && sums.cached_tokens > 0 && sums.cancelled > 0);
}

// Token 0 alone, which padding has too, has an embedding that is no number.
static const tiny_style with_a_nan = {.shape = "{'tie_word_embeddings': false}",
                                      .tensor = "embed_tokens.weight",
                                      .not_a_number = true};

// Those that fail must do so at the token where they do alone.
DEVICE_TEST(so_it_has_among_requests_that_fail) {
    if (is_in_software(bed))
        skip();
    const struct {
        const char *name;
        tiny_style style;
        assay_cache cache;
    } hazards[] = {
        {"qwen35", with_a_nan}, // or else with values that are now and then too large
        {"gemma3",
         {.value_scale = 14200, .shape = "{'sliding_window': 40}"},
         .cache = ASSAY_CACHE_F16},
        {"qwen35", {.value_scale = 13500}, .cache = ASSAY_CACHE_F16},
        {"gpt_oss", with_a_nan, .cache = ASSAY_CACHE_F8_E4M3},
        {"phi3", with_a_nan},
        {"gemma4_experts", with_a_nan, .cache = ASSAY_CACHE_F16},
        {"gemma4", with_a_nan},
        {"qwen35moe", with_a_nan, .cache = ASSAY_CACHE_F16},
    };
    int64_t more = environment_number("ASSAY_CROWDS", 0), crowds = 2 + more;
    for (int i = 0; i < (bed->is_cpu || more ? COUNT_OF(hazards) : 2); i++) {
        const char *name = hazards[i].name;
        const assay_model *model =
            tiny_open(bed, tiny_model(name, hazards[i].style).string, ASSAY_F32);
        assay_engine_counts sums = {0};
        for (int64_t seed = i; seed < i + 101 * crowds; seed += 101)
            try_crowd(bed, model, name, hazards[i].cache, (uint64_t)seed, &sums);
        REQUIRE(sums.failed > 0 && sums.finished > 0, "%s: all fail, or none", name);
    }
}

// A kernel may let a NaN reach the earlier rows of its chunk, and so their pages.
DEVICE_TEST(a_prompt_with_a_nan_spoils_no_prefix) {
    if (is_in_software(bed))
        skip();
    enum { SHARED = 40, LENGTH = 100 };
    int32_t prompt[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        prompt[i] = i == SHARED ? 0 : 1 + i % (TINY_VOCAB - 1);
    const assay_request sound = {.prompt = prompt, .prompt_count = SHARED, .most_tokens = 1};
    const assay_request damaged = {.prompt = prompt, .prompt_count = LENGTH};
    for (int i = 0; i < (bed->is_cpu ? COUNT_OF(models) : 1); i++) {
        assay_engine *engine =
            tiny_engine(tiny_open(bed, tiny_model(models[i], with_a_nan).string, ASSAY_F32),
                        ASSAY_ENGINE(.context = CONTEXT, .sequences = 2, .chunk = 64));
        assert_int_equal(engine_answer_alone(engine, damaged).finish, ASSAY_FINISH_ERROR);
        assert_int_equal(engine_answer_alone(engine, sound).finish, ASSAY_FINISH_COUNT);
    }
}

// Beside another request, and after a prefix that it finds in the cache.
static void assert_follows_sequence(testbed *bed, const assay_model *model, const char *name) {
    enum { PROMPT = 41, ANSWER = 5 };
    assay_engine *engine =
        tiny_engine(model, ASSAY_ENGINE(.context = 64, .sequences = 2, .chunk = 8,
                                        .exact_math = true, .cache = ASSAY_CACHE_F32));
    answer heard[2];
    assay_request request = {.prompt = tiny_tokens(), .prompt_count = PROMPT, .most_tokens = 1};
    engine_answer_alone(engine, request);
    request.most_tokens = ANSWER;
    request.logprobs = true;
    engine_ask(engine,
               (assay_request){.prompt = tiny_tokens() + 7, .prompt_count = 26, .most_tokens = 9},
               &heard[1]);
    engine_ask(engine, request, heard);
    engine_run_out(engine);
    assert_int_equal(heard->usage.cached_tokens, 2 * PAGE_TOKENS);
    assert_int_equal(heard->count, ANSWER);

    int32_t text[PROMPT + ANSWER];
    float logits[ANSWER][TINY_VOCAB];
    memcpy(text, tiny_tokens(), PROMPT * sizeof *text);
    memcpy(text + PROMPT, heard->tokens, ANSWER * sizeof *text);
    assay_sequence *sequence =
        tiny_sequence(bed, ASSAY_SEQUENCE(.context = 64, .chunk = 8, .exact_math = true,
                                          .cache = ASSAY_CACHE_F32));
    ASSERT_OK(
        assay_sequence_feed(sequence, text, PROMPT + ANSWER - 1, *logits, ANSWER, &bed->error),
        &bed->error);
    for (int row = 0; row < ANSWER; row++) {
        double total = 0, drawn = logits[row][heard->tokens[row]];
        for (int token = 0; token < TINY_VOCAB; token++) {
            assert_true(logits[row][token] < drawn + 1e-3);
            total += exp(logits[row][token] - drawn);
        }
        REQUIRE(fabs(heard->logprobs[row] + log(total)) < 1e-3, "%s, token %d: %g, and not %g",
                name, row, heard->logprobs[row], -log(total));
    }
}

DEVICE_TEST(every_architecture_gives_what_a_sequence_does) {
    static const char *const others[] = {"granite", "qwen2", "qwen3", "smollm3"};
    int count = is_in_software(bed) ? 2 : COUNT_OF(models) + COUNT_OF(others);
    for (int i = is_in_software(bed); i < count; i++) { // there, the crowds have the first
        const char *name = i < COUNT_OF(models) ? models[i] : others[i - COUNT_OF(models)];
        assert_follows_sequence(
            bed, tiny_open(bed, tiny_model(name, (tiny_style){0}).string, ASSAY_F32), name);
    }
}

// With windows alone, it need not reach the last row of a long chunk, whose logits are checked.
DEVICE_TEST(nor_does_one_that_the_end_of_its_chunk_never_sees) {
    enum { SHARED = 20, LENGTH = 400 };
    if (is_in_software(bed))
        skip();
    tiny_style windowed = with_a_nan;
    windowed.shape = "{'tie_word_embeddings': false, 'sliding_window_pattern': 100, "
                     "'layer_types': null, 'max_position_embeddings': 512}";
    int32_t prompt[LENGTH];
    for (int i = 0; i < LENGTH; i++)
        prompt[i] = i == SHARED ? 0 : 1 + i % (TINY_VOCAB - 1);
    const assay_request sound = {.prompt = prompt, .prompt_count = SHARED, .most_tokens = 3};
    const assay_request damaged = {.prompt = prompt, .prompt_count = LENGTH, .most_tokens = 1};
    assay_engine *engine =
        tiny_engine(tiny_open(bed, tiny_model("gemma3", windowed).string, ASSAY_F32),
                    ASSAY_ENGINE(.context = 512, .sequences = 2, .chunk = 512, .invariant = true));
    assert_int_equal(engine_answer_alone(engine, damaged).finish, ASSAY_FINISH_COUNT);
    assert_int_equal(engine_answer_alone(engine, sound).finish, ASSAY_FINISH_COUNT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_architecture_gives_what_a_sequence_does),
        cmocka_unit_test(a_request_has_the_same_bits_in_any_crowd),
        cmocka_unit_test(so_it_has_among_requests_that_fail),
        cmocka_unit_test(a_prompt_with_a_nan_spoils_no_prefix),
        cmocka_unit_test(nor_does_one_that_the_end_of_its_chunk_never_sees),
    };
    return tiny_run_on_every_device(tests, COUNT_OF(tests));
}
