// A recurrent state cannot be cut back as a cache can. Whatever a sequence has been through, it
// must go on as a fresh one would, bit for bit.
#include <string.h>

#include "base/hash.h"
#include "engine/sequence.h"
#include "support/tiny_models.h"

enum { CONTEXT = 200, LOGIT_BYTES = TINY_VOCAB * sizeof(float) };

// With so few tokens there is always something to draft, and it is right for a token or two.
enum { FEW_TOKENS = 4 };
static const tiny_style terse = {.vocab = FEW_TOKENS};

// The CPU is made to pad its passes and to run ahead, as a GPU does.
static assay_sequence *open_sequence(testbed *bed, int64_t chunk) {
    assay_sequence *sequence =
        tiny_sequence(bed, ASSAY_SEQUENCE(.context = CONTEXT, .chunk = chunk, .invariant = true));
    sequence->is_on_host = false;
    sequence->round_steps = MOST_STEPS;
    return sequence;
}

static assay_sequence *open_model(testbed *bed, tiny_style style) {
    tiny_open(bed, tiny_model("qwen35", style).string, 0);
    return open_sequence(bed, 32);
}

// One that has never padded, run ahead or gone back.
static assay_sequence *open_fresh(testbed *bed, const assay_sequence *like) {
    assay_sequence *fresh = assay_sequence_new(
        like->model, ASSAY_SEQUENCE(.context = CONTEXT, .chunk = 1, .invariant = true),
        &bed->error);
    REQUIRE(fresh, "%s", bed->error.message);
    fresh->round_steps = 1;
    return fresh;
}

static void feed(testbed *bed, assay_sequence *sequence, const int32_t *tokens, size_t count,
                 float *logits) {
    ASSERT_OK(assay_sequence_feed(sequence, tokens, count, logits, 1, &bed->error), &bed->error);
}

// Adds so many tokens to the text, which is its own prompt. The visitor ends it, in mid-round.
static void write_on(testbed *bed, assay_sequence *sequence, size_t more, bool speculates,
                     written *text) {
    text->stop_at = text->count + more;
    const assay_generation_report *report = assay_generate(
        sequence,
        ASSAY_GENERATION(.prompt = text->tokens, .prompt_count = text->count, .visit = keep_token,
                         .user = text, .temperature = 0.6F, .top_k = 2, .speculate = speculates),
        &bed->error);
    REQUIRE(report, "%s", bed->error.message);
    text->report = *report;
}

static void add_words(written *text, size_t count, uint64_t seed) {
    for (size_t i = 0; i < count; i++)
        text->tokens[text->count++] = (int32_t)(random_at(seed, i) % (FEW_TOKENS - 1));
}

// Writes on in both, and then feeds both the last token that was drawn.
static void assert_writes_as_fresh(testbed *bed, assay_sequence *sequence, assay_sequence *fresh,
                                   size_t more, bool speculates, written *text) {
    written expected = *text;
    assay_sequence_rewind(fresh, 0);
    write_on(bed, fresh, more, false, &expected);
    write_on(bed, sequence, more, speculates, text);
    assert_memory_equal(text->tokens, expected.tokens, expected.count * sizeof(int32_t));
    float logits[2][TINY_VOCAB] = {0};
    feed(bed, sequence, &text->tokens[text->count - 1], 1, logits[0]);
    feed(bed, fresh, &text->tokens[text->count - 1], 1, logits[1]);
    assert_memory_equal(logits[0], logits[1], LOGIT_BYTES);
}

DEVICE_TEST(padding_leaves_no_trace) {
    assay_sequence *sequence = open_model(bed, (tiny_style){0}), *fresh = open_fresh(bed, sequence);
    const float *alone = tiny_logits(bed, fresh, 1);
    static const size_t ends[] = {3, 23, 24, 31, TINY_TOKENS}; // in passes of 8, 32, 1, 8 and 32
    for (size_t i = 0, fed = 0; i < COUNT_OF(ends); fed = ends[i++]) {
        float logits[TINY_VOCAB];
        feed(bed, sequence, tiny_tokens() + fed, ends[i] - fed, logits);
        assert_memory_equal(logits, alone + (ends[i] - 1) * TINY_VOCAB, LOGIT_BYTES);
    }
    assert_true(sequence->state.written > TINY_TOKENS);
    assay_sequence_free(fresh);
}

DEVICE_TEST(steps_that_ran_ahead_and_wrong_drafts_are_taken_back) {
    assay_sequence *sequence = open_model(bed, terse), *fresh = open_fresh(bed, sequence);
    written text = {0};
    add_words(&text, 9, 1);
    assert_writes_as_fresh(bed, sequence, fresh, 12, false, &text);
    add_words(&text, 1, 2);
    assert_writes_as_fresh(bed, sequence, fresh, is_in_software(bed) ? 50 : 150, true, &text);
    assert_int_equal(text.report.prefilled, 1); // so the state outlived the growth of its pool
    assert_in_range(text.report.accepted, 3, text.report.drafted - 1);
    assay_sequence_free(fresh);
}

// As Qwen's template has it: a prompt ends by opening the reasoning, and the next has neither.
DEVICE_TEST(a_second_turn_starts_near_where_the_reasoning_began) {
    enum { OPENING = 4, REASONING = 11, ANSWER = 3, QUESTION = 12 };
    assay_sequence *sequence = open_model(bed, terse), *fresh = open_fresh(bed, sequence);
    written text = {0};
    for (uint64_t turn = 0; turn < (is_in_software(bed) ? 2 : 6); turn++) {
        add_words(&text, QUESTION, turn);
        size_t kept = text.count;
        while (text.count < kept + OPENING)
            text.tokens[text.count++] = FEW_TOKENS - 1; // which no answer begins with
        assert_writes_as_fresh(bed, sequence, fresh, REASONING, turn % 2, &text);
        assert_int_equal(text.report.prefilled, (turn ? FEW_ROWS + ANSWER : OPENING) + QUESTION);
        text.count = kept;
        add_words(&text, ANSWER, ~turn);
    }
    assay_sequence_free(fresh);
}

// Each is one of: writing on, cutting the prompt back, and rewinding and feeding the rest again.
static void take_random_steps(testbed *bed, assay_sequence *sequence, uint64_t seed) {
    assay_sequence *fresh = open_fresh(bed, sequence);
    written text = {0};
    for (uint64_t step = 0; step < 24; step++) {
        uint64_t bits = random_at(seed, step);
        if (text.count > CONTEXT - 70 || bits % 3 == 0)
            text.count = (bits >> 8) % (CONTEXT - 70) % (text.count + 1);
        size_t kept = assay_sequence_rewind(sequence, bits % 3 == 1 ? text.count / 2 : SIZE_MAX);
        if (bits % 3 == 1 && kept < text.count)
            feed(bed, sequence, text.tokens + kept, text.count - kept, (float[TINY_VOCAB]){0});
        add_words(&text, 1 + (bits >> 20) % 40, bits);
        assert_writes_as_fresh(bed, sequence, fresh, 1 + (bits >> 30) % 20, bits >> 40 & 1, &text);
    }
    assay_sequence_free(fresh);
}

DEVICE_TEST(any_history_ends_as_a_fresh_run_does) {
    if (is_in_software(bed))
        skip();
    take_random_steps(bed, open_model(bed, terse), 1);
    tiny_open(bed, tiny_model("qwen35moe", terse).string, 0);
    take_random_steps(bed, open_sequence(bed, 13), 2);
}

DEVICE_TEST(a_device_that_is_nearly_full_does_with_two_states_and_no_drafts) {
    if (assay_device_describe(bed->device)->memory_is_unknown)
        skip();
    assay_sequence *sequence = open_model(bed, terse);
    state_options tight = sequence->state.options;
    tight.other_bytes = (int64_t)assay_device_describe(bed->device)->memory_bytes -
                        state_bytes(&sequence->state, CONTEXT);
    state_close(&sequence->state);
    ASSERT_OK(state_open(&sequence->state, sequence->model, tight, &bed->error), &bed->error);
    take_random_steps(bed, sequence, 3);
    assert_int_equal(sequence->state.snapshots.count, FEWEST_SNAPSHOTS);

    state_close(&sequence->state);
    tight.other_bytes = (int64_t)assay_device_describe(bed->device)->memory_bytes;
    assert_int_equal(state_open(&sequence->state, sequence->model, tight, &bed->error),
                     ASSAY_ERROR_MEMORY);
    assert_non_null(strstr(bed->error.message, "the recurrent state would take"));
}

// The values of some tokens overflow f16, so a round or a draft meets one after it has begun.
DEVICE_TEST(a_cache_that_widens_in_mid_round_takes_the_state_along) {
    if (is_in_software(bed))
        skip();
    int widened_late = 0;
    tiny_open(bed, tiny_model("qwen35", (tiny_style){.value_scale = 0x1p14F}).string, 0);
    for (uint64_t seed = 0; seed < 8; seed++) {
        assay_sequence *sequence = open_sequence(bed, 32), *fresh = open_fresh(bed, sequence);
        written text = {0};
        add_words(&text, 1, seed);
        assert_writes_as_fresh(bed, sequence, fresh, 1, false, &text);
        bool was_narrow = sequence->state.options.type == ASSAY_F16;
        add_words(&text, 1, ~seed);
        assert_writes_as_fresh(bed, sequence, fresh, 60, seed % 2, &text);
        widened_late += was_narrow && sequence->state.options.type == ASSAY_F32;
        assay_sequence_free(fresh);
    }
    assert_true(widened_late > 0);
}

TEST(snapshots_stay_spread_over_a_long_text_and_keep_the_latest_pin) {
    snapshot_set set = {.count = USUAL_SNAPSHOTS};
    for (int64_t length = 0; length < 3000; length++) {
        int before = snapshots_find(&set, length);
        assert_int_not_equal(snapshots_claim(&set, length, length + 1), before);
        if (length == 20)
            snapshots_pin(&set, length);
    }
    assert_int_equal(snapshots_cut_back(&set, 2999), 2999);
    assert_in_range(snapshots_cut_back(&set, 2998), 1500, 2998);
    assert_int_equal(snapshots_cut_back(&set, 21), 20);
    assert_int_equal(snapshots_cut_back(&set, 19), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(padding_leaves_no_trace),
        cmocka_unit_test(steps_that_ran_ahead_and_wrong_drafts_are_taken_back),
        cmocka_unit_test(a_second_turn_starts_near_where_the_reasoning_began),
        cmocka_unit_test(any_history_ends_as_a_fresh_run_does),
        cmocka_unit_test(a_device_that_is_nearly_full_does_with_two_states_and_no_drafts),
        cmocka_unit_test(a_cache_that_widens_in_mid_round_takes_the_state_along),
        cmocka_unit_test(snapshots_stay_spread_over_a_long_text_and_keep_the_latest_pin),
    };
    return tiny_run_on_every_device(tests, COUNT_OF(tests));
}
