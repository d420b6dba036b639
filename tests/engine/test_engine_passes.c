// The passes that an engine keeps for a GPU, recorded here for the CPU.
#include "runtime/batch_state.h"
#include "support/tiny_engines.h"

static testbed on_cpu, *const bed = &on_cpu;

static int count_recordings(const assay_engine *engine) {
    int count = 0;
    for (int i = 0; i < MOST_RECORDINGS; i++)
        count += engine->recordings[i].batch != NULL;
    return count;
}

TEST(warming_up_records_every_size_of_step_on_one_scratch) {
    const assay_model *model =
        tiny_open(bed, tiny_model("llama", (tiny_style){0}).string, ASSAY_F32);
    assay_engine *engine = tiny_engine(model, ASSAY_ENGINE(.sequences = 70, .chunk = 300));
    engine->runs_ahead = true;
    ASSERT_OK(assay_engine_warm_up(engine, &bed->error), &bed->error);
    int recorded = count_recordings(engine);
    for (int64_t sequences = 1; sequences <= 70; sequences++) {
        for (int64_t rows = sequences; rows <= 300; rows++) {
            engine_step step = {.shape = engine_choose_shape(engine, rows, sequences, 1),
                                .passes = 1};
            assert_true(step.shape.rows >= rows && step.shape.sequences >= sequences);
            ASSERT_OK(engine_find_batches(engine, &step, &bed->error), &bed->error);
        }
    }
    assert_int_equal(count_recordings(engine), recorded);
    int others = 0; // than the scratch of the pass before
    for (int i = 1; i < recorded; i++)
        others += engine->recordings[i].batch->program.scratch !=
                  engine->recordings[i - 1].batch->program.scratch;
    assert_non_null(engine->newest->batch->program.scratch);
    assert_in_range(others, 0, 2);
}

// With these options, there are more passes than are kept.
TEST(warming_up_keeps_the_passes_of_a_step_that_is_running) {
    const tiny_style style = {.shape = "{'max_position_embeddings': 4096, 'num_hidden_layers': 1}"};
    assay_engine *engine =
        tiny_engine(tiny_open(bed, tiny_model("llama", style).string, ASSAY_F32),
                    ASSAY_ENGINE(.sequences = 4096, .chunk = 8192, .cache_tokens = 4096));
    engine->runs_ahead = true;
    engine->lone_pass_us = 1;
    answer heard;
    engine_ask(engine,
               (assay_request){
                   .prompt = tiny_tokens(), .prompt_count = 1, .most_tokens = 9, .logprobs = true},
               &heard);
    engine_step_once(engine);
    ASSERT_OK(assay_engine_warm_up(engine, &bed->error), &bed->error);
    int kept = 0;
    for (int i = 0; i < MOST_RECORDINGS; i++)
        kept += engine->recordings[i].shape.has_logprobs;
    assert_int_equal(count_recordings(engine), MOST_RECORDINGS);
    assert_int_equal(kept, MOST_STEPS);
    engine_run_out(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warming_up_records_every_size_of_step_on_one_scratch),
        cmocka_unit_test(warming_up_keeps_the_passes_of_a_step_that_is_running),
    };
    return tiny_run_on_cpu(bed, tests, COUNT_OF(tests));
}
