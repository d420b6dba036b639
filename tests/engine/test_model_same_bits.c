// However a text is cut into passes, rounds and drafts, it must come out the same. The models have
// sliding windows, whose rings wrap many times here.
#include <string.h>

#include "engine/sequence.h"
#include "support/tiny_models.h"

enum { CONTEXT = 120, LOGIT_BYTES = TINY_VOCAB * sizeof(float) };

static const char *const models[] = {"qwen2", "gemma3",         "gemma3",
                                     "qwen2", "gemma4_experts", "gemma4"};

static int combinations(const testbed *bed) {
    return is_in_software(bed) ? 1 : COUNT_OF(models);
}

static assay_sequence *open_combination(testbed *bed, int index, int64_t chunk, bool invariant) {
    tiny_open(bed, tiny_model(models[index], (tiny_style){0}).string,
              index & 1 ? ASSAY_F32 : ASSAY_Q4_0);
    return tiny_sequence(bed, ASSAY_SEQUENCE(.context = CONTEXT, .chunk = chunk,
                                             .exact_math = index & 2, .invariant = invariant));
}

// Feeds every token, `chunk` at a time, asking for the last row of each feed alone.
static void assert_last_rows(testbed *bed, assay_sequence *sequence, size_t chunk,
                             const float *expected) {
    assay_sequence_rewind(sequence, 0);
    for (size_t end = chunk; end <= TINY_TOKENS; end += chunk) {
        float logits[TINY_VOCAB];
        ASSERT_OK(assay_sequence_feed(sequence, tiny_tokens() + end - chunk, chunk, logits, 1,
                                      &bed->error),
                  &bed->error);
        assert_memory_equal(logits, expected + (end - 1) * TINY_VOCAB, LOGIT_BYTES);
    }
}

DEVICE_TEST(up_to_8_rows_have_the_bits_of_one) {
    for (int i = 0; i < combinations(bed); i++) {
        assay_sequence *sequence = open_combination(bed, i, 8, false);
        const float *alone = tiny_logits(bed, sequence, 1);
        assert_memory_not_equal(alone, alone + TINY_VOCAB, LOGIT_BYTES);
        for (size_t rows = is_in_software(bed) ? 7 : 2; rows <= 8; rows++) {
            assert_memory_equal(tiny_logits(bed, sequence, rows), alone, TINY_TOKENS * LOGIT_BYTES);
            assert_last_rows(bed, sequence, rows, alone);
        }
    }
}

DEVICE_TEST(invariant_chunks_of_any_size_have_the_bits_of_one_row) {
    for (int i = 0; i < combinations(bed); i++) {
        const float *alone = tiny_logits(bed, open_combination(bed, i, 8, true), 1);
        static const int64_t chunks[] = {13, 512};
        for (int j = 0; j < COUNT_OF(chunks); j++) {
            assay_sequence *sequence = open_combination(bed, i, chunks[j], true);
            assert_memory_equal(tiny_logits(bed, sequence, 48), alone, TINY_TOKENS * LOGIT_BYTES);
            assert_last_rows(bed, sequence, 23, alone);
            assert_last_rows(bed, sequence, 48, alone);
        }
    }
}

// ---- Generation ----

// Adds to the text, which is its own prompt.
static void write_on(testbed *bed, assay_sequence *sequence, assay_generation generation,
                     written *text) {
    generation.size = sizeof generation;
    generation.prompt = text->tokens;
    generation.prompt_count = text->count;
    generation.visit = keep_token;
    generation.user = text;
    const assay_generation_report *report = assay_generate(sequence, &generation, &bed->error);
    REQUIRE(report, "%s", bed->error.message);
    text->report = *report;
}

static written write_anew(testbed *bed, assay_sequence *sequence, assay_generation generation) {
    written text = {.count = 7};
    memcpy(text.tokens, tiny_tokens(), text.count * sizeof(int32_t));
    assay_sequence_rewind(sequence, 0);
    write_on(bed, sequence, generation, &text);
    return text;
}

static const assay_generation manners[] = {{0}, {.temperature = 0.6F, .top_k = 3, .top_p = 0.9F}};

DEVICE_TEST(rounds_and_speculation_never_change_the_text) {
    assay_sequence *sequence = open_combination(bed, 0, 8, false);
    for (int i = is_in_software(bed); i < COUNT_OF(manners); i++) {
        assay_generation generation = manners[i];
        sequence->round_steps = 1;
        written plain = write_anew(bed, sequence, generation);
        assert_int_equal(plain.report.stop, ASSAY_STOP_CONTEXT);
        assert_int_equal(plain.count, CONTEXT + 1);

        sequence->round_steps = MOST_STEPS;
        assert_memory_equal(write_anew(bed, sequence, generation).tokens, plain.tokens,
                            sizeof plain.tokens);
        sequence->round_steps = 0;
        generation.speculate = true;
        written drafted = write_anew(bed, sequence, generation);
        assert_memory_equal(drafted.tokens, plain.tokens, sizeof plain.tokens);
        assert_true(drafted.report.accepted > 0);
        assert_true(drafted.report.accepted < drafted.report.drafted);
    }
}

DEVICE_TEST(greedy_tokens_are_the_best_logits_and_a_seed_chooses_the_others) {
    assay_sequence *sequence = open_combination(bed, 0, 8, false);
    written text = write_anew(bed, sequence, (assay_generation){.most_tokens = 20});
    assert_int_equal(text.report.stop, ASSAY_STOP_COUNT);
    assert_int_equal(text.count, 27);
    float logits[20][TINY_VOCAB];
    assay_sequence_rewind(sequence, 0);
    ASSERT_OK(assay_sequence_feed(sequence, text.tokens, 26, *logits, 20, &bed->error),
              &bed->error);
    for (int row = 0; row < 20; row++)
        for (int token = 0; token < TINY_VOCAB; token++)
            assert_true(logits[row][token] <= logits[row][text.tokens[7 + row]]);

    assay_generation sampled = manners[1];
    sampled.most_tokens = 40;
    text = write_anew(bed, sequence, sampled);
    sampled.seed++;
    assert_memory_not_equal(write_anew(bed, sequence, sampled).tokens, text.tokens,
                            sizeof text.tokens);
}

DEVICE_TEST(a_text_that_is_stopped_and_taken_up_again_is_the_same) {
    assay_sequence *sequence = open_combination(bed, 0, 8, false);
    sequence->round_steps = MOST_STEPS;
    assay_generation generation = manners[1];
    written whole = write_anew(bed, sequence, generation);

    written text = whole;
    text.count = 50; // far behind what the rings still hold
    for (text.stop_at = 52; text.stop_at < 90; text.stop_at += 3) { // each ends within a round
        write_on(bed, sequence, generation, &text);
        assert_int_equal(text.report.stop, ASSAY_STOP_VISITOR);
        assert_int_equal(text.report.prefilled, text.stop_at == 52 ? 50 : 1);
        generation.speculate = !generation.speculate;
    }
    assert_memory_equal(text.tokens, whole.tokens, sizeof whole.tokens);
}

DEVICE_TEST(a_ring_goes_back_as_far_as_it_says) {
    assay_sequence *sequence = open_combination(bed, 0, 8, false);
    const float *expected = tiny_logits(bed, sequence, 1);
    for (size_t length = TINY_TOKENS - 1; length >= TINY_TOKENS - 10; length--) {
        tiny_logits(bed, sequence, 8);
        size_t kept = assay_sequence_rewind(sequence, length);
        assert_int_equal(kept, length < TINY_TOKENS - 9 ? 0 : length);
        float logits[TINY_VOCAB];
        ASSERT_OK(assay_sequence_feed(sequence, tiny_tokens() + kept, length + 1 - kept, logits, 1,
                                      &bed->error),
                  &bed->error);
        assert_memory_equal(logits, expected + length * TINY_VOCAB, LOGIT_BYTES);
    }
}

TEST(a_draft_continues_the_longest_and_latest_match) {
    int32_t draft[4];
    assert_int_equal(draft_tokens((int32_t[]){1, 2, 3, 4, 2}, 5, 4, draft), 0);
    assert_int_equal(draft_tokens((int32_t[]){1, 2, 3, 9, 2, 3, 8, 1, 2, 3}, 10, 2, draft), 2);
    assert_memory_equal(draft, ((int32_t[]){9, 2}), 2 * sizeof *draft);
    assert_int_equal(draft_tokens((int32_t[]){5, 6, 5, 6}, 4, 4, draft), 4);
    assert_memory_equal(draft, ((int32_t[]){5, 6, 5, 6}), sizeof draft);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(up_to_8_rows_have_the_bits_of_one),
        cmocka_unit_test(invariant_chunks_of_any_size_have_the_bits_of_one_row),
        cmocka_unit_test(rounds_and_speculation_never_change_the_text),
        cmocka_unit_test(greedy_tokens_are_the_best_logits_and_a_seed_chooses_the_others),
        cmocka_unit_test(a_text_that_is_stopped_and_taken_up_again_is_the_same),
        cmocka_unit_test(a_ring_goes_back_as_far_as_it_says),
        cmocka_unit_test(a_draft_continues_the_longest_and_latest_match),
    };
    return tiny_run_on_every_device(tests, COUNT_OF(tests));
}
