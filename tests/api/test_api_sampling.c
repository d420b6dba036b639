// sample and penalize as a server calls them: each row is another request.
#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "support/devices.h"

// Enough rows and tokens for a GPU to take other kernels for them all than for one.
enum { ROWS = 72, VOCAB = 4200, TOP = 3 };

static assay_tensor in_buffer(testbed *bed, assay_tensor shape, const void *data) {
    size_t bytes = 4 * (size_t)tensor_count(shape);
    shape.buffer = testbed_buffer(bed, bytes);
    if (data)
        ASSERT_OK(assay_buffer_write(shape.buffer, 0, data, bytes, &bed->error), &bed->error);
    return shape;
}

#define F32(data, ...) in_buffer(bed, ASSAY_TENSOR(NULL, ASSAY_F32, __VA_ARGS__), data)
#define I32(data, ...) in_buffer(bed, ASSAY_TENSOR(NULL, ASSAY_I32, __VA_ARGS__), data)

static void read_into(testbed *bed, assay_tensor tensor, void *data) {
    ASSERT_OK(
        assay_buffer_read(tensor.buffer, 0, data, assay_buffer_bytes(tensor.buffer), &bed->error),
        &bed->error);
}

typedef struct requests {
    float logits[ROWS][VOCAB], settings[ROWS][4];
    uint64_t seeds[ROWS];
    int32_t positions[ROWS];
} requests;

typedef struct answers {
    int32_t tokens[ROWS], not_finite[ROWS], top_ids[ROWS][TOP];
    float logprobs[ROWS], top_logprobs[ROWS][TOP];
} answers;

// Answers `count` requests from `first` on, in one call. Returns whether anything was clamped.
static bool answer(testbed *bed, const requests *asked, int first, int count, answers *result) {
    const assay_sample *call = (const assay_sample *)
        ASSAY_SAMPLE(.logits = F32(asked->logits[first], count, VOCAB),
                     .settings = F32(asked->settings[first], count, 4),
                     .seeds = I32(&asked->seeds[first], count, 2),
                     .positions = I32(&asked->positions[first], count), .token = I32(NULL, count),
                     .not_finite = I32(NULL, count), .logprob = F32(NULL, count),
                     .top_ids = I32(NULL, count, TOP), .top_logprobs = F32(NULL, count, TOP));
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, &call->op);
    bool clamped;
    ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);
    ASSERT_OK(assay_batch_read_clamped(batch, &clamped, &bed->error), &bed->error);
    read_into(bed, call->token, &result->tokens[first]);
    read_into(bed, call->not_finite, &result->not_finite[first]);
    read_into(bed, call->logprob, &result->logprobs[first]);
    read_into(bed, call->top_ids, result->top_ids[first]);
    read_into(bed, call->top_logprobs, result->top_logprobs[first]);
    return clamped;
}

// Flat, peaked and tied logits, under every kind of setting.
static requests *random_requests(testbed *bed) {
    static const float settings[][4] = {
        {0, 0, 0, 0},       {1, 0, 0, 0},     {0.7F, 0, 0.9F, 0},      {1, 40, 0.95F, 0},
        {1.3F, 1000, 0, 0}, {1, 0, 0, 0.05F}, {2, 3000, 0.9F, 0.001F},
    };
    requests *self = testbed_memory(bed, 1, sizeof *self);
    for (int row = 0; row < ROWS; row++) {
        testbed_random(bed, self->logits[row], VOCAB);
        for (float *logit = self->logits[row]; logit < self->logits[row] + VOCAB; logit++)
            *logit = row % 3 == 0 ? *logit : row % 3 == 1 ? 6 * *logit : roundf(*logit);
        memcpy(self->settings[row], settings[row % COUNT_OF(settings)], sizeof *settings);
        self->seeds[row] = random_at(1, (uint64_t)row);
        self->positions[row] = (int32_t)(random_at(2, (uint64_t)row) >> 33);
    }
    return self;
}

DEVICE_TEST(a_row_has_the_same_answer_alone_and_among_others) {
    enum { SPOILT = 8, MASKED = 9, PADDING = 10, COMPARED = 24 };
    requests *asked = random_requests(bed);
    asked->logits[SPOILT][77] = asked->logits[PADDING][77] = NAN;
    for (int id = 0; id < VOCAB; id++)
        asked->logits[MASKED][id] = -INFINITY;
    asked->positions[PADDING] = -1;
    asked->settings[PADDING][0] = NAN;

    answers together = {0};
    assert_false(answer(bed, asked, 0, ROWS, &together));
    answers alone = together;
    for (int row = 0; row < COMPARED; row++)
        assert_false(answer(bed, asked, row, 1, &alone));
    assert_memory_equal(&alone, &together, sizeof alone);
    for (int row = 0; row < ROWS; row++)
        assert_int_equal(together.not_finite[row], row == SPOILT || row == MASKED);
    assert_int_equal(together.tokens[PADDING], 0);
}

// Among equal logits the token is u × 256, rounded up, less 1.
DEVICE_TEST(a_seed_and_a_position_give_the_documented_number) {
    requests *asked = random_requests(bed);
    for (int row = 0; row < ROWS; row++) {
        for (int id = 0; id < VOCAB; id++)
            asked->logits[row][id] = id < 256 ? 3 : -INFINITY;
        memcpy(asked->settings[row], (float[]){1, 0, 0, 0}, sizeof *asked->settings);
    }
    asked->positions[0] = 0;
    asked->seeds[0] = 0; // SplitMix64 begins with 0xe220a8397b1dcdaf
    answers result;
    assert_false(answer(bed, asked, 0, ROWS, &result));
    assert_int_equal(result.tokens[0], 0xe2);
    for (int row = 0; row < ROWS; row++) {
        uint64_t bits = random_at(asked->seeds[row], (uint64_t)asked->positions[row]);
        assert_int_equal(result.tokens[row], ((bits >> 40) - 1) >> 16);
        assert_float_equal(result.logprobs[row], -logf(256), 1e-5);
    }
}

DEVICE_TEST(a_setting_out_of_range_is_flagged_and_acts_as_the_nearest_in_range) {
    static const struct {
        int column;
        float given, nearest;
    } faults[] = {{0, -1, 0}, {0, NAN, 0}, {1, -5, 0}, {1, INFINITY, 0x1p24F},
                  {2, 7, 1},  {3, 2, 1}};
    for (int i = 0; i < COUNT_OF(faults); i++) {
        requests *asked = random_requests(bed);
        answers flagged = {0}, expected = {0};
        asked->settings[3][faults[i].column] = faults[i].given;
        assert_true(answer(bed, asked, 3, 1, &flagged));
        asked->settings[3][faults[i].column] = faults[i].nearest;
        assert_false(answer(bed, asked, 3, 1, &expected));
        assert_memory_equal(&flagged, &expected, sizeof flagged);
    }
}

DEVICE_TEST(each_text_has_its_own_penalties_and_history) {
    float ones[3][4] = {{4, 4, 4, -4}, {4, 4, 4, -4}, {4, 4, 4, -4}};
    float penalties[3][3] = {{2, 0, 0}, {0, 1, 0.5F}, {0, 0, 0}};
    int32_t history[] = {3, 0, 1, 1, 99}, spans[3][3] = {{0, 1, 2}, {1, 2, 5}, {0, 0, 5}};
    assay_tensor logits = F32(ones, 3, 1, 4);
    RUN(bed, ASSAY_PENALIZE(.logits = logits, .out = logits, .penalties = F32(penalties, 3, 3),
                            .history = I32(history, 5), .spans = I32(spans, 3, 3)));
    ASSERT_TENSOR(logits, ((const float[]){2, 4, 4, -8, 4, 2, 4, -4, 4, 4, 4, -4}), 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_has_the_same_answer_alone_and_among_others),
        cmocka_unit_test(a_seed_and_a_position_give_the_documented_number),
        cmocka_unit_test(a_setting_out_of_range_is_flagged_and_acts_as_the_nearest_in_range),
        cmocka_unit_test(each_text_has_its_own_penalties_and_history),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
