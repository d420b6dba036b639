// Penalties and LongRoPE both depend on the text so far, which rounds and drafts run ahead of.
#include <math.h>
#include <string.h>

#include "engine/sequence.h"
#include "support/tiny_models.h"

enum { PROMPT = 12, DRAWN = 30 };

typedef struct drawn_text {
    int32_t tokens[PROMPT + DRAWN];
    int count;
} drawn_text;

static bool keep(int32_t token, const char *piece, size_t bytes, void *user) {
    (void)piece, (void)bytes;
    drawn_text *self = user;
    self->tokens[self->count++] = token;
    return true;
}

// It repeats itself, so that there are drafts.
static drawn_text prompt(void) {
    drawn_text self = {.count = PROMPT};
    for (int i = 0; i < PROMPT; i++)
        self.tokens[i] = tiny_tokens()[i % 4];
    return self;
}

static assay_sequence *new_sequence(testbed *bed) {
    return tiny_sequence(
        bed, ASSAY_SEQUENCE(.context = 64, .chunk = 8, .exact_math = true, .f32_cache = true));
}

static double penalized(const assay_generation *settings, const drawn_text *text, int32_t token,
                        double logit) {
    int anywhere = 0, drawn = 0;
    for (int i = 0; i < text->count; i++) {
        anywhere += text->tokens[i] == token;
        drawn += text->tokens[i] == token && i >= PROMPT;
    }
    if (anywhere && settings->repetition_penalty != 0)
        logit *= pow(settings->repetition_penalty, logit > 0 ? -1 : 1);
    return logit - (drawn ? settings->presence_penalty : 0) -
           drawn * (double)settings->frequency_penalty;
}

// From the logits of the whole text so far, for each token anew.
static drawn_text draw_on_host(testbed *bed, const assay_generation *settings) {
    assay_sequence *sequence = new_sequence(bed);
    drawn_text text = prompt();
    while (text.count < PROMPT + DRAWN) {
        float logits[TINY_VOCAB];
        assay_sequence_rewind(sequence, 0);
        ASSERT_OK(
            assay_sequence_feed(sequence, text.tokens, (size_t)text.count, logits, 1, &bed->error),
            &bed->error);
        int32_t best = 0;
        for (int32_t id = 0; id < TINY_VOCAB; id++)
            if (penalized(settings, &text, id, logits[id]) >
                penalized(settings, &text, best, logits[best]))
                best = id;
        text.tokens[text.count++] = best;
    }
    return text;
}

// Returns how many tokens were drafted.
static int64_t assert_every_way_agrees(testbed *bed, assay_generation settings) {
    const drawn_text expected = draw_on_host(bed, &settings);
    assay_sequence *sequence = new_sequence(bed);
    int64_t drafted = 0;
    for (int way = 0; way < 3; way++) {
        drawn_text text = prompt();
        sequence->round_steps = way == 1 ? 3 : 1;
        settings.speculate = way == 2;
        settings.prompt = text.tokens;
        settings.prompt_count = PROMPT;
        settings.most_tokens = DRAWN;
        settings.visit = keep;
        settings.user = &text;
        const assay_generation_report *report = assay_generate(sequence, &settings, &bed->error);
        REQUIRE(report, "%s", bed->error.message);
        assert_memory_equal(text.tokens, expected.tokens, sizeof text.tokens);
        drafted = report->drafted;
    }
    return drafted;
}

DEVICE_TEST(penalties_count_every_token_once) {
    tiny_open(bed, tiny_model("llama", (tiny_style){0}).string, 0);
    assert_every_way_agrees(bed,
                            *ASSAY_GENERATION(.repetition_penalty = 1.5F, .presence_penalty = 0.4F,
                                              .frequency_penalty = 0.3F));
    // A reward for what is there makes the text loop, so that drafts are accepted.
    assert_true(assert_every_way_agrees(bed, *ASSAY_GENERATION(.repetition_penalty = 0.3F,
                                                               .presence_penalty = -9,
                                                               .frequency_penalty = 1)) > 0);
}

DEVICE_TEST(a_text_that_outgrows_the_original_context_is_computed_again) {
    if (is_in_software(bed))
        skip();
    tiny_open(bed, tiny_model("phi3", (tiny_style){0}).string, 0);
    assert_every_way_agrees(bed, *ASSAY_GENERATION(.repetition_penalty = 0.5F));
}

static bool give_up(void *user) {
    (void)user;
    return false;
}

DEVICE_TEST(a_long_prompt_can_be_given_up) {
    if (is_in_software(bed))
        skip();
    tiny_open(bed, tiny_model("llama", (tiny_style){0}).string, 0);
    const assay_generation_report *report = assay_generate(
        new_sequence(bed),
        ASSAY_GENERATION(.prompt = tiny_tokens(), .prompt_count = 40, .keeps_reading = give_up),
        &bed->error);
    REQUIRE(report, "%s", bed->error.message);
    assert_true(report->stop == ASSAY_STOP_VISITOR && report->prefilled == 8 &&
                report->generated == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(penalties_count_every_token_once),
        cmocka_unit_test(a_text_that_outgrows_the_original_context_is_computed_again),
        cmocka_unit_test(a_long_prompt_can_be_given_up),
    };
    return tiny_run_on_every_device(tests, COUNT_OF(tests));
}
