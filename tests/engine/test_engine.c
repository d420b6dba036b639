// What one request can count on, whatever others ask or suffer.
#include <math.h>

#include "model/text/tokenizer.h"
#include "support/tiny_engines.h"
#include "support/tiny_tokenizers.h"

static testbed on_cpu, *const bed = &on_cpu;

static const assay_model *open_model(const char *name, tiny_style style) {
    return tiny_open(bed, tiny_model(name, style).string, ASSAY_F32);
}

static assay_request request_for(int64_t first, size_t count, int64_t most_tokens) {
    return (assay_request){
        .prompt = tiny_tokens() + first, .prompt_count = count, .most_tokens = most_tokens};
}

// ---- Refusals ----

static void assert_no_engine(const assay_model *model, const assay_engine_options *options,
                             const char *cause) {
    assert_null(assay_engine_new(model, options, &bed->error));
    ASSERT_FAILS(bed->error.status, &bed->error, ASSAY_ERROR_ARGUMENT, cause);
}

TEST(bad_options_are_refused) {
    const assay_model *model = open_model("llama", (tiny_style){0});
    assert_no_engine(NULL, NULL, "model is NULL");
    assert_no_engine(model, ASSAY_ENGINE(.context = 1 << 20), "not within the model's");
    assert_no_engine(model, ASSAY_ENGINE(.sequences = 5000), "5000 sequences");
    assert_no_engine(model, ASSAY_ENGINE(.sequences = 9, .chunk = 8), "no row for each of 9");
    assert_no_engine(model, ASSAY_ENGINE(.cache_tokens = -1), "a cache of -1 tokens");
    assert_no_engine(model, ASSAY_ENGINE(.cache_tokens = INT64_MAX), "not from 1 to 67108864");
    assert_no_engine(model, ASSAY_ENGINE(.cache = 9), "no assay_cache");
    assert_no_engine(model, &(assay_engine_options){.size = 4}, "assay_engine_options");
}

static void assert_refused(assay_engine *engine, const assay_request *request, const char *cause) {
    ASSERT_FAILS(assay_engine_add(engine, request, NULL, &bed->error), &bed->error,
                 ASSAY_ERROR_ARGUMENT, cause);
    assert_false(assay_engine_is_busy(engine));
}

TEST(bad_requests_are_refused) {
    assay_engine *engine =
        tiny_engine(open_model("llama", (tiny_style){0}), ASSAY_ENGINE(.cache_tokens = 30));
    assert_int_equal(assay_engine_describe(engine)->context, 32);
    assert_int_equal(assay_engine_describe(engine)->cache_type, ASSAY_BF16);
#define WITH(...) ASSAY_REQUEST(.prompt = tiny_tokens(), .prompt_count = 3, __VA_ARGS__)
    assert_refused(engine, NULL, "is NULL");
    assert_refused(engine, ASSAY_REQUEST(.prompt = tiny_tokens()), "no tokens");
    assert_refused(engine, ASSAY_REQUEST(.prompt = tiny_tokens(), .prompt_count = 32),
                   "32 tokens leaves no room for an answer in a context of 32");
    assert_refused(engine, ASSAY_REQUEST(.prompt = (int32_t[]){TINY_VOCAB}, .prompt_count = 1),
                   "token 96 is not in");
    assert_refused(engine, WITH(.most_tokens = -1), "most_tokens");
    assert_refused(engine, WITH(.top_logprobs = 21), "top_logprobs is 21");
    assert_refused(engine, WITH(.sampling.temperature = NAN), "temperature");
    assert_refused(engine, WITH(.sampling.top_p = 1.5F), "top_p is 1.5");
    assert_refused(engine, WITH(.stops = (const char *[]){"a"}, .stop_count = 1), "tokenizer");
    answer heard = engine_answer_alone(engine, request_for(0, 31, 0));
    assert_int_equal(heard.finish, ASSAY_FINISH_CONTEXT);
    assert_int_equal(heard.count, 1);
}

// ---- Text ----

// The tiny tokenizer's first ids are bytes, so each token is one character.
TEST(an_answer_ends_at_a_stop_string_or_at_its_end) {
    const assay_model *model = open_model("llama", (tiny_style){0});
    test_path plain =
        write_tokenizer(tiny_model("llama", (tiny_style){0}).string, tiny_byte_level(), NULL, NULL);
    assay_engine *engine =
        tiny_engine(model, ASSAY_ENGINE(.tokenizer = open_tokenizer(plain.string)));
    open_tokenizer(NULL); // the engine keeps it
    engine->runs_ahead = true;
    assay_request request = request_for(0, 9, 12);
    request.sampling.repetition_penalty = 100; // so that no token comes twice
    request.continues = true;
    answer whole = engine_answer_alone(engine, request);
    assert_int_equal(whole.finish, ASSAY_FINISH_COUNT);
    for (int i = 0; i < 12; i++)
        assert_int_equal(whole.text[i], whole.tokens[i]);

    const char found[] = {whole.text[5], whole.text[6], 0}, begun[] = {whole.text[11], '~', 0};
    request.stops = (const char *[]){begun, found};
    request.stop_count = 1;
    assert_string_equal(engine_answer_alone(engine, request).text, whole.text);
    request.stop_count = 2;
    answer cut = engine_answer_alone(engine, request);
    assert_int_equal(cut.finish, ASSAY_FINISH_STRING);
    assert_int_equal(cut.stop, 1);
    assert_int_equal(strlen(cut.text), 5);

    engine->tokenizer->model.vocabulary.tokens[whole.tokens[3]].is_end = true;
    request.stop_count = 0;
    cut = engine_answer_alone(engine, request);
    assert_int_equal(cut.finish, ASSAY_FINISH_END);
    assert_int_equal(cut.count, 3);
    request.ignore_eos = true;
    assert_int_equal(engine_answer_alone(engine, request).count, 12);
}

TEST(a_seed_and_penalties_give_the_text_of_a_sequence) {
    const assay_model *model = open_model("llama", (tiny_style){0});
    written wanted = {0};
    assay_sequence *sequence =
        tiny_sequence(bed, ASSAY_SEQUENCE(.cache = ASSAY_CACHE_F32, .exact_math = true));
    assert_non_null(assay_generate(
        sequence,
        ASSAY_GENERATION(.prompt = tiny_tokens(), .prompt_count = 20, .most_tokens = 40, .seed = 7,
                         .temperature = 0.8F, .top_k = 9, .repetition_penalty = 1.2F,
                         .frequency_penalty = 0.4F, .visit = keep_token, .user = &wanted),
        NULL));
    assay_request request = request_for(0, 20, 40);
    request.seed = 7;
    request.sampling = (assay_sampling){
        .temperature = 0.8F, .top_k = 9, .repetition_penalty = 1.2F, .frequency_penalty = 0.4F};
    assay_engine *engine =
        tiny_engine(model, ASSAY_ENGINE(.cache = ASSAY_CACHE_F32, .exact_math = true));
    engine->runs_ahead = true;
    assert_memory_equal(engine_answer_alone(engine, request).tokens, wanted.tokens,
                        40 * sizeof *wanted.tokens);
}

// ---- Sharing ----

TEST(answers_go_on_while_a_long_prompt_is_read) {
    assay_engine *engine =
        tiny_engine(open_model("llama", (tiny_style){0}), ASSAY_ENGINE(.sequences = 2, .chunk = 9));
    answer early, late;
    engine_ask(engine, request_for(0, 1, 50), &early);
    engine_ask(engine, request_for(0, 48, 1), &late);
    for (int step = 1; step <= 6; step++) {
        assert_int_equal(late.count, 0);
        engine_step_once(engine);
        assert_int_equal(early.count, step);
    }
    assert_int_equal(late.finish, ASSAY_FINISH_COUNT);
    assert_true(assay_engine_cancel(engine, early.id));
    assert_int_equal(assay_engine_count(engine).pages_used, 0);
}

TEST(a_prefix_is_reused_unless_that_is_turned_off) {
    const assay_model *model = open_model("llama", (tiny_style){0});
    for (int is_off = 0; is_off < 2; is_off++) {
        assay_engine *engine = tiny_engine(model, ASSAY_ENGINE(.no_prefix_reuse = is_off));
        engine_answer_alone(engine, request_for(0, 40, 1));
        assert_int_equal(assay_engine_count(engine).pages_cached, is_off ? 0 : 2);
        static const int64_t lengths[][2] = {{48, 32}, {33, 32}, {32, 16}, {16, 0}};
        for (int i = 0; i < COUNT_OF(lengths); i++) {
            answer heard = engine_answer_alone(engine, request_for(0, (size_t)lengths[i][0], 1));
            assert_int_equal(heard.usage.cached_tokens, is_off ? 0 : lengths[i][1]);
        }
        assert_int_equal(engine_answer_alone(engine, request_for(16, 32, 1)).usage.cached_tokens,
                         0);
    }
}

// Four pages each at the end, and the cache has nine.
TEST(requests_wait_for_the_pages_that_they_are_sure_to_need) {
    enum { COUNT = 3 };
    assay_engine *engine = tiny_engine(open_model("llama", (tiny_style){0}),
                                       ASSAY_ENGINE(.cache_tokens = 144, .no_prefix_reuse = true));
    answer heard[COUNT];
    for (int i = 0; i < COUNT; i++)
        engine_ask(engine, request_for(i, 20, 44), &heard[i]);
    engine_step_once(engine);
    assert_int_equal(assay_engine_count(engine).running, 2);
    engine_run_out(engine);
    assert_int_equal(heard[COUNT - 1].count, 44);
}

// ---- Failures ----

// Token 0 alone has an embedding that is no number.
TEST(logits_that_are_not_finite_end_only_their_request) {
    const assay_model *model =
        open_model("llama", (tiny_style){.tensor = "embed_tokens.weight", .not_a_number = true});
    static const assay_cache caches[] = {ASSAY_CACHE_AUTO, ASSAY_CACHE_F16, ASSAY_CACHE_F8_E4M3};
    for (int i = 0; i < 2 * COUNT_OF(caches); i++) {
        assay_engine *engine =
            tiny_engine(model, ASSAY_ENGINE(.invariant = true, .cache = caches[i / 2],
                                            .cache_tokens = 64, .no_prefix_reuse = true));
        engine->runs_ahead = i % 2;
        assay_request sound = {.prompt = (int32_t[]){5, 6}, .prompt_count = 2, .most_tokens = 4};
        answer alone = engine_answer_alone(engine, sound), beside, damaged;
        assert_int_equal(alone.finish, ASSAY_FINISH_COUNT);
        engine_ask(engine, (assay_request){.prompt = (int32_t[]){5, 0, 7}, .prompt_count = 3},
                   &damaged);
        engine_ask(engine, sound, &beside);
        engine_run_out(engine);
        assert_int_equal(damaged.finish, ASSAY_FINISH_ERROR);
        assert_non_null(strstr(damaged.failure, "not finite"));
        assert_memory_equal(beside.tokens, alone.tokens, sizeof alone.tokens);
        answer after = engine_answer_alone(engine, sound); // on the pages that it left
        assert_memory_equal(after.tokens, alone.tokens, sizeof alone.tokens);
    }
}

// Larger and larger values, until only some texts have one that does not fit.
TEST(a_value_too_large_for_the_cache_ends_only_its_request) {
    enum { TEXTS = 8 };
    int mixed = 0;
    for (int scale = 64; scale < 4096 && !mixed; scale += scale / 8) {
        const assay_model *model = open_model("llama", (tiny_style){.value_scale = (float)scale});
        assay_engine *engine =
            tiny_engine(model, ASSAY_ENGINE(.invariant = true, .cache = ASSAY_CACHE_F8_E4M3));
        engine->runs_ahead = true;
        answer alone[TEXTS], together[TEXTS];
        int failed = 0;
        for (int i = 0; i < TEXTS; i++) {
            alone[i] = engine_answer_alone(engine, request_for(5 * i, 2, 3));
            failed += strstr(alone[i].failure, "too large for the f8_e4m3 cache") != NULL;
        }
        mixed = failed > 0 && failed < TEXTS;
        for (int i = 0; i < TEXTS; i++)
            engine_ask(engine, request_for(5 * i, 2, 3), &together[i]);
        engine_run_out(engine);
        for (int i = 0; i < TEXTS; i++) {
            assert_int_equal(together[i].finish, alone[i].finish);
            assert_memory_equal(together[i].tokens, alone[i].tokens, sizeof alone->tokens);
        }
        assert_int_equal(assay_engine_describe(engine)->cache_type, ASSAY_F8_E4M3);
    }
    assert_true(mixed);
}

// Otherwise a suspect could wait for ever for pages that an older request holds.
TEST(answers_go_on_while_a_suspect_runs_alone) {
    assay_engine *engine =
        tiny_engine(open_model("llama", (tiny_style){0}), ASSAY_ENGINE(.sequences = 2, .chunk = 8));
    answer cleared, suspect;
    engine_ask(engine, request_for(0, 1, 50), &cleared);
    engine_ask(engine, request_for(0, 48, 1), &suspect);
    engine->requests[1]->suspect_until = 48;
    for (int turn = 1; turn <= 6; turn++) {
        engine_step_once(engine);
        engine_step_once(engine);
        assert_int_equal(cleared.count, turn);
    }
    assert_int_equal(suspect.finish, ASSAY_FINISH_COUNT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_options_are_refused),
        cmocka_unit_test(bad_requests_are_refused),
        cmocka_unit_test(an_answer_ends_at_a_stop_string_or_at_its_end),
        cmocka_unit_test(a_seed_and_penalties_give_the_text_of_a_sequence),
        cmocka_unit_test(answers_go_on_while_a_long_prompt_is_read),
        cmocka_unit_test(a_prefix_is_reused_unless_that_is_turned_off),
        cmocka_unit_test(requests_wait_for_the_pages_that_they_are_sure_to_need),
        cmocka_unit_test(logits_that_are_not_finite_end_only_their_request),
        cmocka_unit_test(a_value_too_large_for_the_cache_ends_only_its_request),
        cmocka_unit_test(answers_go_on_while_a_suspect_runs_alone),
    };
    return tiny_run_on_cpu(bed, tests, COUNT_OF(tests));
}
