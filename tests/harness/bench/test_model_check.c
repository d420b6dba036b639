// The check of a whole model must catch wrong kernels, and pass sound ones on every prompt.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "harness/bench/model_routes.h"
#include "harness/bench/model_runner.h"
#include "support/suspects.h"
#include "support/tiny_models.h"

static testbed on_cpu, *const bed = &on_cpu;

static void scale_vector(const assay_model *model, const char *name, float factor) {
    int index = 0;
    while (strcmp(layout_weight_name(&model->layout, index, true).string, name) != 0)
        assert_true(++index < model->layout.weight_count);
    const assay_tensor *vector = &model->weights[index];
    float values[8 * 64];
    tensor_read(*vector, values);
    for (int i = 0; i < tensor_count(*vector); i++)
        values[i] *= factor;
    tensor_write(*vector, values);
}

static bool keep_last(int32_t token, const char *text, size_t bytes, void *user) {
    (void)text, (void)bytes;
    *(int32_t *)user = token;
    return true;
}

// A vector that is wrong only while the tested passes run stands for a wrong kernel.
static verdict judge_with_fault(const char *name, float factor, int32_t wrong_draw) {
    const assay_model *model = tiny_open(bed, tiny_model("gemma3", (tiny_style){0}).string, 0);
    assay_sequence *sequence = tiny_sequence(bed, NULL);
    int32_t drawn;
    scale_vector(model, name, factor);
    assert_non_null(
        assay_generate(sequence,
                       ASSAY_GENERATION(.prompt = tiny_tokens(), .prompt_count = 30,
                                        .most_tokens = 3, .visit = keep_last, .user = &drawn),
                       NULL));
    scale_vector(model, name, 1 / factor);
    verdict verdict = {0};
    ASSERT_OK(model_check(sequence, (int64_t[]){31, 30, 11}, 3, (drawn + wrong_draw) % TINY_VOCAB,
                          &verdict, &bed->error),
              &bed->error);
    return verdict;
}

TEST(the_check_of_a_model_can_fail) {
    assert_int_equal(judge_with_fault("blk.1.attn_k_norm.weight", 1, 0).fault, FAULT_NONE);
    const struct {
        verdict found;
        const char *cause;
    } faults[] = {
        {judge_with_fault("blk.1.attn_k_norm.weight", 1.05F, 0),
         "the keys of layer 1 at position 31"},
        {judge_with_fault("blk.0.post_ffw_norm.weight", 1.2F, 0), "of layer 1 at position 31"},
        {judge_with_fault("output_norm.weight", 1.05F, 0), "the logits at position 31"},
        {judge_with_fault("output_norm.weight", 1, 1), "was drawn after position 31"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++)
        REQUIRE(faults[i].found.fault == FAULT_WRONG &&
                    strstr(faults[i].found.message, faults[i].cause),
                "fault %d gave '%s'", i, faults[i].found.message);
}

// One narrow layer with int8 activations. Its sharp attention amplifies their rounding.
static assay_sequence *open_touchy_model(void) {
    tiny_style narrow = {.shape = "{'num_hidden_layers': 1, 'hidden_size': 32, 'head_dim': 32, "
                                  "'num_attention_heads': 1, 'num_key_value_heads': 1}"};
    const assay_model *model = tiny_open(bed, tiny_model("qwen3", narrow).string, ASSAY_Q8_0);
    scale_vector(model, "blk.0.attn_q_norm.weight", 4);
    scale_vector(model, "blk.0.attn_norm.weight", 4);
    return tiny_sequence(bed, NULL);
}

static verdict judge_prompt(assay_sequence *sequence, uint64_t seed, const char *name,
                            float factor) {
    enum { LENGTH = 16 };
    int32_t prompt[LENGTH], drawn;
    for (uint64_t i = 0; i < LENGTH; i++)
        prompt[i] = (int32_t)(random_at(seed, i) % TINY_VOCAB);
    assay_sequence_rewind(sequence, 0);
    scale_vector(sequence->model, name, factor);
    assert_non_null(
        assay_generate(sequence,
                       ASSAY_GENERATION(.prompt = prompt, .prompt_count = LENGTH, .most_tokens = 1,
                                        .visit = keep_last, .user = &drawn),
                       NULL));
    scale_vector(sequence->model, name, 1 / factor);
    verdict verdict = {0};
    ASSERT_OK(model_check(sequence, (int64_t[]){LENGTH - 1, 7}, 2, drawn, &verdict, &bed->error),
              &bed->error);
    return verdict;
}

TEST(sound_kernels_pass_where_a_model_amplifies_their_rounding) {
    assay_sequence *sequence = open_touchy_model();
    for (uint64_t seed = 0; seed < 2000; seed++) {
        verdict found = judge_prompt(sequence, seed, "output_norm.weight", 1);
        REQUIRE(!found.fault, "seed %d: %s", (int)seed, found.message);
    }
}

// Where attention is at its sharpest, a wrong last product is no worse than rounding. The keys and
// values come before that.
TEST(wrong_kernels_still_fail_there) {
    assay_sequence *sequence = open_touchy_model();
    int caught_in_logits = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        assert_int_equal(judge_prompt(sequence, seed, "blk.0.attn_k_norm.weight", 1.125F).fault,
                         FAULT_WRONG);
        caught_in_logits += judge_prompt(sequence, seed, "output_norm.weight", 1.25F).fault != 0;
    }
    assert_in_range(caught_in_logits, 80, 100);
}

// ---- Experts ----

static assay_sequence *open_routed_model(const char *name, bool is_watched) {
    tiny_open(bed, tiny_model(name, (tiny_style){0}).string, ASSAY_Q8_0);
    assay_sequence *sequence = tiny_sequence(bed, ASSAY_SEQUENCE(.context = 64, .chunk = 12));
    if (is_watched)
        ASSERT_OK(routes_watch(sequence, &bed->error), &bed->error);
    return sequence;
}

static int count_failures(assay_sequence *sequence, int prompts, const char *name, float factor) {
    int failures = 0;
    for (int seed = 0; seed < prompts; seed++)
        failures += judge_prompt(sequence, (uint64_t)seed, name, factor).fault != FAULT_NONE;
    routes_unwatch(sequence);
    return failures;
}

// Without the log, the plain variants choose otherwise on some of these prompts, as the distance of
// their logits shows.
TEST(a_near_tie_between_experts_fails_no_sound_kernel) {
    double worst[2] = {0};
    for (int is_watched = 0; is_watched < 2; is_watched++) {
        assay_sequence *sequence = open_routed_model("qwen3_moe", is_watched);
        for (uint64_t seed = 0; seed < 300; seed++) {
            verdict found = judge_prompt(sequence, seed, "output_norm.weight", 1);
            REQUIRE(!found.fault || !is_watched, "seed %d: %s", (int)seed, found.message);
            worst[is_watched] = fmax(worst[is_watched], found.worst_error);
        }
        routes_unwatch(sequence);
    }
    REQUIRE(worst[false] > 3 * worst[true], "no tie was tipped: %g and %g", worst[0], worst[1]);
}

// Halving the router's matrix changes no choice, and its weights only a little.
TEST(wrong_experts_and_wrong_routers_still_fail) {
    enum { PROMPTS = 20 };
    const char *const faults[] = {"blk.0.ffn_down_exps.bias", "blk.2.ffn_down_exps.bias",
                                  "blk.1.ffn_gate_exps.bias", "blk.1.ffn_gate_inp.weight",
                                  "blk.2.ffn_gate_inp.weight"};
    for (int i = 0; i < COUNT_OF(faults); i++) {
        float factor = strstr(faults[i], "bias") ? -8 : 0.5F;
        int failures =
            count_failures(open_routed_model("gpt_oss", true), PROMPTS, faults[i], factor);
        REQUIRE(failures == PROMPTS, "%s failed only %d times", faults[i], failures);
    }
}

// ---- Recurrent state ----

TEST(a_wrong_recurrent_state_fails) {
    tiny_open(bed, tiny_model("qwen35", (tiny_style){0}).string, ASSAY_Q8_0);
    assay_sequence *sequence = tiny_sequence(bed, ASSAY_SEQUENCE(.context = 64, .chunk = 12));
    assert_int_equal(count_failures(sequence, 20, "blk.0.ssm_a", 1), 0);
    verdict found = judge_prompt(sequence, 0, "blk.0.ssm_a", 20);
    REQUIRE(found.fault == FAULT_WRONG && strstr(found.message, "of layer 0"), "'%s'",
            found.message);
    assert_int_equal(count_failures(open_routed_model("qwen35moe", true), 20, "blk.0.ssm_a", 1), 0);
}

// ---- The benchmark ----

// One token reads 2 of 8 experts in each of 3 layers, and so does a prompt in the last layer.
TEST(a_models_limit_counts_only_the_experts_that_are_read) {
    test_runner bench;
    test_runner_open(&bench, RUN_CHECK);
    ASSERT_OK(limits_make_eviction(bench.runner.device, &bench.runner.limits, &bed->error),
              &bed->error);
    bench.runner.limits.read_gb_per_s = bench.runner.limits.f32_tflop_per_s = 1e9;
    const assay_model *tiny = tiny_open(bed, tiny_model("qwen3_moe", (tiny_style){0}).string, 0);
    const double expert = 3 * 64 * 32 * 2, slot = 3 * 2 * 32 * 2 * 2, embedding = 96 * 64 * 2;
    const double token = (double)tiny->info.weight_bytes - embedding - 3 * 6 * expert;
    const double wanted[] = {
        [PHASE_PREFILL] = token + 2 * 6 * expert + 200 * slot, [PHASE_DECODE] = token + 2 * slot};
    model_bench model = {0};
    model_bench_start(&model, "tiny", tiny, 200, 1);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        result timed;
        ASSERT_OK(model_bench_run(&model, &bench.runner, tiny_sequence(bed, NULL), phase, &timed,
                                  &bed->error),
                  &bed->error);
        REQUIRE(timed.timing, "%s", timed.subject.verdict.message);
        assert_int_equal((int64_t)timed.bytes, (int64_t)wanted[phase]);
        free(timed.timing);
    }
    test_runner_close(&bench);
}

TEST(limits_are_measured_again_before_a_model_is_doubted) {
    test_runner bench;
    test_runner_open(&bench, RUN_CHECK);
    device_limits *limits = &bench.runner.limits;
    ASSERT_OK(limits_measure(bench.runner.device, limits, &bed->error), &bed->error);
    limits->read_gb_per_s /= 1e6; // as if the device had been busy
    bench.runner.timer = (timer_options){.seconds = 0.01};

    model_bench model = {0};
    model_bench_start(&model, "tiny",
                      tiny_open(bed, tiny_model("llama", (tiny_style){0}).string, 0), 8, 8);
    result timed;
    ASSERT_OK(model_bench_run(&model, &bench.runner, tiny_sequence(bed, NULL), PHASE_DECODE, &timed,
                              &bed->error),
              &bed->error);
    assert_non_null(timed.timing);
    // So small a model is read from the processor's cache, which may beat memory, but not by this.
    assert_true(result_of_limit(&timed) < 100);
    free(timed.timing);
    test_runner_close(&bench);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_check_of_a_model_can_fail),
        cmocka_unit_test(sound_kernels_pass_where_a_model_amplifies_their_rounding),
        cmocka_unit_test(wrong_kernels_still_fail_there),
        cmocka_unit_test(a_near_tie_between_experts_fails_no_sound_kernel),
        cmocka_unit_test(wrong_experts_and_wrong_routers_still_fail),
        cmocka_unit_test(a_wrong_recurrent_state_fails),
        cmocka_unit_test(a_models_limit_counts_only_the_experts_that_are_read),
        cmocka_unit_test(limits_are_measured_again_before_a_model_is_doubted),
    };
    return tiny_run_on_cpu(bed, tests, COUNT_OF(tests));
}
