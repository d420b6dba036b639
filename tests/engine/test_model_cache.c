// Keys and values that are too large for f16. The model is an ordinary one, but for one layer whose
// values are scaled up by a power of two, and scaled back after attention. So the answer is known.
#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "engine/sequence.h"
#include "support/tiny_models.h"

// With the first, most values overflow. With the second, one token in about a dozen has one.
#define FAR_BEYOND 0x1p20F
#define AT_THE_EDGE 0x1p14F

enum { CONTEXT = 64, PROMPT = 6 };

static void open_scaled(testbed *bed, float scale) {
    tiny_open(bed, tiny_model("qwen2", (tiny_style){.value_scale = scale}).string, 0);
}

static assay_sequence *sequence_with(testbed *bed, assay_cache cache) {
    return tiny_sequence(
        bed, ASSAY_SEQUENCE(.context = CONTEXT, .chunk = 8, .exact_math = true, .cache = cache));
}

static assay_type type_of(const assay_sequence *sequence) {
    return sequence->state.options.type;
}

static double distance(const float *found, const float *expected, int rows) {
    double worst = 0;
    for (int i = 0; i < rows * TINY_VOCAB; i++)
        worst = fmax(worst, fabsf(found[i] - expected[i]));
    return worst;
}

DEVICE_TEST(the_default_cache_widens_and_the_logits_are_right) {
    open_scaled(bed, 1);
    const float *expected = tiny_logits(bed, sequence_with(bed, ASSAY_CACHE_F32), 8);
    open_scaled(bed, FAR_BEYOND);
    assay_sequence *sequence = sequence_with(bed, ASSAY_CACHE_AUTO);
    assert_true(distance(tiny_logits(bed, sequence, TINY_TOKENS), expected, TINY_TOKENS) < 1e-4);
    assert_int_equal(type_of(sequence), ASSAY_F32);

    const float *coarse = tiny_logits(bed, sequence_with(bed, ASSAY_CACHE_BF16), 8);
    double error = distance(coarse, expected, TINY_TOKENS);
    REQUIRE(error > 1e-3 && error < 0.2, "bf16 is %g from f32", error);
    if (strcmp(assay_device_describe(bed->device)->backend, "webgpu") == 0)
        return; // which does not say how much memory it has
    sequence = sequence_with(bed, ASSAY_CACHE_AUTO);
    tiny_leave_room(sequence, CONTEXT); // and so none for f32
    assert_memory_equal(tiny_logits(bed, sequence, 8), coarse,
                        sizeof(float) * TINY_TOKENS * TINY_VOCAB);
}

DEVICE_TEST(fast_math_and_perplexity_are_right_too) {
    assay_perplexity found[2] = {0};
    for (int i = 0; i < 2; i++) {
        open_scaled(bed, i ? FAR_BEYOND : 1);
        ASSERT_OK(assay_perplexity_add(&found[i], tiny_sequence(bed, NULL), tiny_tokens(),
                                       TINY_TOKENS, -1, &bed->error),
                  &bed->error);
    }
    assert_true(fabs(found[1].value / found[0].value - 1) < 0.02);
}

DEVICE_TEST(an_f16_cache_that_was_asked_for_is_an_error) {
    open_scaled(bed, FAR_BEYOND);
    assay_sequence *sequence = sequence_with(bed, ASSAY_CACHE_F16);
    ASSERT_FAILS(assay_sequence_feed(sequence, tiny_tokens(), 20, NULL, 0, &bed->error),
                 &bed->error, ASSAY_ERROR_ARGUMENT, "beyond ±65,504");
    assert_int_equal(assay_sequence_rewind(sequence, CONTEXT), 0);
}

// ---- An overflow in the middle of a text ----

typedef enum manner { ONE_BY_ONE, IN_ROUNDS, SPECULATING, MANNER_COUNT } manner;

static written write_on(assay_sequence *sequence, manner manner, written text, size_t stop_at) {
    text.stop_at = stop_at;
    sequence->round_steps = manner == IN_ROUNDS ? MOST_STEPS : 1;
    text.failed = !assay_generate(
        sequence,
        ASSAY_GENERATION(.prompt = text.tokens, .prompt_count = text.count, .visit = keep_token,
                         .user = &text, .speculate = manner == SPECULATING),
        NULL);
    return text;
}

// It repeats itself, so that there is something to draft.
static written make_prompt(uint64_t seed) {
    written text = {.count = PROMPT};
    for (uint64_t i = 0; i < PROMPT; i++)
        text.tokens[i] = (int32_t)(random_at(seed, i % 4) % TINY_VOCAB);
    return text;
}

static void read_last_logits(testbed *bed, assay_sequence *sequence, const written *text,
                             float *logits) {
    size_t kept = assay_sequence_rewind(sequence, CONTEXT - 1);
    ASSERT_OK(
        assay_sequence_feed(sequence, text->tokens + kept, CONTEXT - kept, logits, 1, &bed->error),
        &bed->error);
}

// Returns whether the prompt fits f16, and the text that follows does not.
static bool try_prompt(testbed *bed, written prompt) {
    written fitting = write_on(sequence_with(bed, ASSAY_CACHE_F16), ONE_BY_ONE, prompt, 0);
    if (!fitting.failed || fitting.count < PROMPT + 2)
        return false;
    written whole = write_on(sequence_with(bed, ASSAY_CACHE_AUTO), ONE_BY_ONE, prompt, 0);
    float expected[TINY_VOCAB], found[TINY_VOCAB];
    read_last_logits(bed, sequence_with(bed, ASSAY_CACHE_F32), &whole, expected);
    for (manner manner = 0; manner < MANNER_COUNT; manner++) {
        // What ran ahead of a text that ends in time does not count.
        assert_false(
            write_on(sequence_with(bed, ASSAY_CACHE_F16), manner, prompt, fitting.count).failed);

        // As a chat's turns do, this stops and goes on.
        assay_sequence *sequence = sequence_with(bed, ASSAY_CACHE_AUTO);
        written text = write_on(sequence, manner, prompt, fitting.count - 1);
        assert_int_equal(type_of(sequence), ASSAY_F16);
        text = write_on(sequence, manner, text, 0);
        assert_false(text.failed);
        assert_int_equal(type_of(sequence), ASSAY_F32);
        assert_memory_equal(text.tokens, whole.tokens, sizeof whole.tokens);
        read_last_logits(bed, sequence, &text, found);
        assert_true(distance(found, expected, 1) < 1e-4);
    }
    return true;
}

DEVICE_TEST(a_text_goes_on_alike_however_far_its_passes_ran_ahead) {
    open_scaled(bed, AT_THE_EDGE);
    int wanted = is_in_software(bed) ? 1 : 8, found = 0;
    for (uint64_t seed = 0; seed < 100 && found < wanted; seed++)
        found += try_prompt(bed, make_prompt(seed));
    assert_int_equal(found, wanted);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_cache_widens_and_the_logits_are_right),
        cmocka_unit_test(fast_math_and_perplexity_are_right_too),
        cmocka_unit_test(an_f16_cache_that_was_asked_for_is_an_error),
        cmocka_unit_test(a_text_goes_on_alike_however_far_its_passes_ran_ahead),
    };
    return tiny_run_on_every_device(tests, COUNT_OF(tests));
}
