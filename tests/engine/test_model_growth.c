// A cache that grows must give the bits of one that had all its memory from the start. Here it
// grows every few tokens, and the windows are long enough that rings do too.
#include <string.h>

#include "base/hash.h"
#include "engine/sequence.h"
#include "support/tiny_models.h"

// The limit is large, so that a GPU's order of summation is not that of the memory in use.
enum { LIMIT = 16384, LENGTH = 150, PROMPT = 6, SMALL_STEP = 2 };
enum { LOGIT_BYTES = TINY_VOCAB * sizeof(float) };

// Its first layer sees everything, and the others a window.
static void open_model(testbed *bed, float value_scale) {
    tiny_style style = {.shape = "{'max_position_embeddings': 16384, 'sliding_window': 40}",
                        .value_scale = value_scale};
    tiny_open(bed, tiny_model("qwen2", style).string, 0);
}

static assay_sequence *new_sequence(testbed *bed, int64_t context, bool grows) {
    assay_sequence *sequence = tiny_sequence(bed, ASSAY_SEQUENCE(.context = context, .chunk = 20));
    sequence->state.options.step = grows ? SMALL_STEP : LIMIT;
    return sequence;
}

static const int32_t *long_text(void) {
    static int32_t tokens[LENGTH];
    for (uint64_t i = 0; i < LENGTH; i++)
        tokens[i] = (int32_t)(random_at(2, i) % TINY_VOCAB);
    return tokens;
}

// Feeds and rewinds at random until the text is whole. Returns a hash of all that it was told.
static uint64_t wander(testbed *bed, assay_sequence *sequence, uint64_t seed) {
    uint64_t outcome = HASH_START, draws = 0;
    for (size_t length = 0; length < LENGTH;) {
        size_t count = 1 + random_at(seed, draws++) % (length < 30 ? 5 : 30);
        count = count < LENGTH - length ? count : LENGTH - length;
        float logits[TINY_VOCAB];
        ASSERT_OK(
            assay_sequence_feed(sequence, long_text() + length, count, logits, 1, &bed->error),
            &bed->error);
        length += count;
        if (random_at(seed, draws++) % 3 == 0)
            length = assay_sequence_rewind(sequence, length - random_at(seed, draws++) % count);
        outcome = hash_bytes(hash_bytes(outcome, logits, sizeof logits), &length, sizeof length);
    }
    return outcome;
}

DEVICE_TEST(feeding_and_rewinding_give_the_same_bits) {
    open_model(bed, 1);
    for (uint64_t seed = 0; seed < (is_in_software(bed) ? 2 : 20); seed++) {
        int64_t context = seed % 2 ? LIMIT : 0;
        assay_sequence *sequence = new_sequence(bed, context, false);
        uint64_t expected = wander(bed, sequence, seed);
        assert_int_equal(sequence->state.capacity, LIMIT);
        sequence = new_sequence(bed, context, true);
        assert_int_equal(wander(bed, sequence, seed), expected);
        assert_in_range(sequence->state.capacity, LENGTH, 3 * LENGTH);
    }
}

// ---- Generation ----

typedef struct outcome {
    written text;
    float logits[TINY_VOCAB]; // after its last token
} outcome;

// It repeats itself, so that there is something to draft.
static written make_prompt(uint64_t seed) {
    written text = {.count = PROMPT, .stop_at = LENGTH};
    for (uint64_t i = 0; i < PROMPT; i++)
        text.tokens[i] = (int32_t)(random_at(seed, i % 4) % TINY_VOCAB);
    return text;
}

static const assay_generation_report *write_on(testbed *bed, assay_sequence *sequence,
                                               bool speculates, written *text) {
    sequence->round_steps = speculates ? 1 : MOST_STEPS;
    return assay_generate(sequence,
                          ASSAY_GENERATION(.prompt = text->tokens, .prompt_count = text->count,
                                           .visit = keep_token, .user = text,
                                           .speculate = speculates),
                          &bed->error);
}

static outcome finish(testbed *bed, assay_sequence *sequence, bool speculates, written text) {
    REQUIRE(write_on(bed, sequence, speculates, &text), "%s", bed->error.message);
    outcome found = {text};
    ASSERT_OK(
        assay_sequence_feed(sequence, &text.tokens[LENGTH - 1], 1, found.logits, 1, &bed->error),
        &bed->error);
    return found;
}

static void assert_same(outcome found, outcome expected) {
    assert_memory_equal(found.text.tokens, expected.text.tokens, sizeof found.text.tokens);
    assert_memory_equal(found.logits, expected.logits, LOGIT_BYTES);
}

DEVICE_TEST(so_do_rounds_and_speculation) {
    open_model(bed, 1);
    outcome expected = finish(bed, new_sequence(bed, 0, false), false, make_prompt(0));
    assert_same(finish(bed, new_sequence(bed, 0, true), false, make_prompt(0)), expected);
    assay_sequence *sequence = new_sequence(bed, 0, true);
    assert_same(finish(bed, sequence, true, make_prompt(0)), expected);
    assert_true(sequence->report.drafted > 0);
}

// At this scale, about one token in a dozen has a value that f16 cannot hold.
DEVICE_TEST(so_does_a_cache_that_widens) {
    open_model(bed, 0x1p14F);
    for (uint64_t seed = 0; seed < (is_in_software(bed) ? 1 : 8); seed++) {
        outcome expected = finish(bed, new_sequence(bed, 0, false), seed % 2, make_prompt(seed));
        assay_sequence *sequence = new_sequence(bed, 0, true);
        assert_same(finish(bed, sequence, seed % 2, make_prompt(seed)), expected);
        assert_int_equal(sequence->state.options.type, ASSAY_F32);
    }
}

// test_faults_device really fills a device, WebGPU's too.
DEVICE_TEST(a_cache_uses_all_the_room_that_there_is_and_then_loses_nothing) {
    enum { ROOM = 77 };
    if (strcmp(assay_device_describe(bed->device)->backend, "webgpu") == 0)
        skip(); // it does not say how much memory it has
    open_model(bed, 1);
    outcome expected = finish(bed, new_sequence(bed, 0, false), false, make_prompt(0));
    for (int speculates = 0; speculates < 2; speculates++) {
        assay_sequence *sequence = new_sequence(bed, 0, true);
        tiny_leave_room(sequence, ROOM);
        written text = make_prompt(0);
        assert_null(write_on(bed, sequence, speculates, &text));
        ASSERT_FAILS(bed->error.status, &bed->error, ASSAY_ERROR_MEMORY,
                     "the cache cannot grow to");
        assert_in_range(text.count, ROOM - FEW_ROWS, ROOM + 1);
        ASSERT_FAILS(assay_sequence_feed(sequence, long_text(), 50, NULL, 0, &bed->error),
                     &bed->error, ASSAY_ERROR_MEMORY, "the weights and the cache would take");

        tiny_leave_room(sequence, LIMIT);
        assert_same(finish(bed, sequence, speculates, text), expected);
        assert_int_equal(sequence->report.prefilled, 1);
    }
}

DEVICE_TEST(by_default_a_text_may_fill_the_models_context) {
    enum { CONTEXT = 4200 };
    tiny_style narrow = {.shape =
                             "{'max_position_embeddings': 4200, 'num_hidden_layers': 1, "
                             "'num_attention_heads': 1, 'num_key_value_heads': 1, 'head_dim': 16}"};
    tiny_open(bed, tiny_model("qwen3", narrow).string, 0);
    assay_sequence *sequence = tiny_sequence(bed, ASSAY_SEQUENCE(.chunk = LENGTH));
    for (int length = 0; length < CONTEXT; length += LENGTH) {
        assert_true(sequence->state.capacity <= 2 * length + sequence->state.options.step);
        ASSERT_OK(assay_sequence_feed(sequence, long_text(), LENGTH, NULL, 0, &bed->error),
                  &bed->error);
    }
    ASSERT_FAILS(assay_sequence_feed(sequence, long_text(), 1, NULL, 0, &bed->error), &bed->error,
                 ASSAY_ERROR_ARGUMENT, "4201 tokens do not fit in a context of 4200");
}

// A pass of several rows is given the whole cache, and has the bits of one row at a time.
DEVICE_TEST(steps_leave_the_short_cache_and_return_to_it) {
    enum { START = SHORT_CACHE - FEW_ROWS / 2, PIECE = START / 14 };
    _Static_assert(START % PIECE == 0 && PIECE <= (int)LENGTH, "the pieces must make up the start");
    if (is_in_software(bed))
        skip();
    open_model(bed, 1);
    assay_sequence *sequence = new_sequence(bed, 0, false);
    assay_error *error = &bed->error;
    for (int length = 0; length < START; length += PIECE)
        ASSERT_OK(assay_sequence_feed(sequence, long_text(), PIECE, NULL, 0, error), error);
    float expected[FEW_ROWS][TINY_VOCAB], found[TINY_VOCAB];
    ASSERT_OK(assay_sequence_feed(sequence, long_text(), FEW_ROWS, *expected, FEW_ROWS, error),
              error);
    for (int turn = 0; turn < 2; turn++) {
        assert_int_equal(assay_sequence_rewind(sequence, START), START);
        for (int i = 0; i < FEW_ROWS; i++) {
            ASSERT_OK(assay_sequence_feed(sequence, long_text() + i, 1, found, 1, error), error);
            assert_memory_equal(found, expected[i], LOGIT_BYTES);
            assert_int_equal(sequence->passes.fits_short_cache, START + i < SHORT_CACHE);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(feeding_and_rewinding_give_the_same_bits),
        cmocka_unit_test(so_do_rounds_and_speculation),
        cmocka_unit_test(so_does_a_cache_that_widens),
        cmocka_unit_test(a_cache_uses_all_the_room_that_there_is_and_then_loses_nothing),
        cmocka_unit_test(by_default_a_text_may_fill_the_models_context),
        cmocka_unit_test(steps_leave_the_short_cache_and_return_to_it),
    };
    return tiny_run_on_every_device(tests, COUNT_OF(tests));
}
