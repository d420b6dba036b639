// Running the tiny models.
#include "base/hash.h"
#include "engine/sequence.h"
#include "support/tiny_engines.h"

static assay_model *model;
static assay_sequence *latest;

void tiny_close(void) {
    assay_sequence_free(latest);
    assay_model_close(model);
    latest = NULL;
    model = NULL;
}

int tiny_run_on_every_device(const struct CMUnitTest *tests, int count) {
    int status = run_on_every_device(tests, count);
    tiny_engine(NULL, NULL);
    tiny_close();
    return status;
}

int tiny_run_on_cpu(testbed *bed, const struct CMUnitTest *tests, int count) {
    *bed = (testbed){.device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 1), NULL),
                     .id = "cpu",
                     .is_cpu = true};
    int failures = _cmocka_run_group_tests(bed->id, tests, (size_t)count, NULL, NULL);
    tiny_engine(NULL, NULL);
    tiny_close();
    assay_device_close(bed->device);
    return failures > 0;
}

assay_model *tiny_open(testbed *bed, const char *path, assay_type quantize) {
    tiny_close();
    // With ops this small, a team of threads would spend its time waiting for a busy machine.
    assay_device *one_thread =
        bed->is_cpu ? assay_device_open(ASSAY_DEVICE(.id = bed->id, .threads = 1), NULL) : NULL;
    model = assay_model_open(one_thread ? one_thread : bed->device, path,
                             ASSAY_MODEL(.quantize = quantize), &bed->error);
    assay_device_close(one_thread);
    REQUIRE(model, "%s", bed->error.message);
    return model;
}

assay_sequence *tiny_sequence(testbed *bed, const assay_sequence_options *options) {
    assay_sequence_free(latest);
    latest = assay_sequence_new(model, options, &bed->error);
    REQUIRE(latest, "%s", bed->error.message);
    return latest;
}

void tiny_leave_room(assay_sequence *sequence, int64_t positions) {
    int64_t memory = (int64_t)assay_device_describe(sequence->model->device)->memory_bytes;
    sequence->state.options.other_bytes = memory - state_bytes(&sequence->state, positions);
}

const int32_t *tiny_tokens(void) {
    static int32_t tokens[TINY_TOKENS];
    for (uint64_t i = 0; i < TINY_TOKENS; i++)
        tokens[i] = (int32_t)(random_at(1, i) % TINY_VOCAB);
    return tokens;
}

float *tiny_logits(testbed *bed, assay_sequence *sequence, size_t chunk) {
    float *logits = testbed_memory(bed, TINY_TOKENS * TINY_VOCAB, sizeof *logits);
    assay_sequence_rewind(sequence, 0);
    for (size_t done = 0; done < TINY_TOKENS; done += chunk) {
        size_t count = TINY_TOKENS - done < chunk ? TINY_TOKENS - done : chunk;
        ASSERT_OK(assay_sequence_feed(sequence, tiny_tokens() + done, count,
                                      logits + done * TINY_VOCAB, count, &bed->error),
                  &bed->error);
    }
    return logits;
}

bool keep_token(int32_t token, const char *text, size_t bytes, void *user) {
    (void)text, (void)bytes;
    written *self = user;
    REQUIRE(self->count < COUNT_OF(self->tokens), "the text is too long to keep");
    self->tokens[self->count++] = token;
    return self->count != self->stop_at;
}
