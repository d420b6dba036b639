// One recorded batch serves every step of decoding, because what changes is read from buffers.
#include <string.h>

#include "support/devices.h"

enum { VOCAB = 3000, HEADS = 2, HEAD_DIM = 64, DIM = HEADS * HEAD_DIM, CAPACITY = 8, STEPS = 20 };

// A model of one layer, in which each op needs the result of the one before it.
typedef struct model {
    assay_tensor table, x, h, logits;
    assay_tensor key_cache, value_cache;
    assay_tensor token, position, uniform;
} model;

static model random_model(testbed *bed) {
    bed->draws = 0; // so that every model is the same one
    model self = {testbed_pack(bed, RANDOM_TENSOR(bed, ASSAY_Q8_0, VOCAB, DIM))};
    self.x = RANDOM_TENSOR(bed, ASSAY_F32, DIM);
    self.h = RANDOM_TENSOR(bed, ASSAY_F32, DIM);
    self.logits = RANDOM_TENSOR(bed, ASSAY_F32, VOCAB);
    self.key_cache = RANDOM_TENSOR(bed, ASSAY_F16, CAPACITY, HEADS, HEAD_DIM);
    self.value_cache = RANDOM_TENSOR(bed, ASSAY_F16, CAPACITY, HEADS, HEAD_DIM);
    self.token = VECTOR(bed, ASSAY_I32, 17);
    self.position = VECTOR(bed, ASSAY_I32, 0);
    self.uniform = VECTOR(bed, ASSAY_F32, 0);
    return self;
}

// What changes from step to step, as tensors or as plain numbers.
typedef struct step {
    assay_tensor ids, positions, uniform;
    int64_t position;
    float u;
} step;

static assay_batch *record(testbed *bed, const model *self, step next, int64_t top_k) {
    assay_tensor x = self->x, x_heads = ASSAY_TENSOR(x.buffer, ASSAY_F32, HEADS, HEAD_DIM);
    assay_tensor h = self->h, h_heads = ASSAY_TENSOR(h.buffer, ASSAY_F32, HEADS, HEAD_DIM);
#define PLACE .positions = next.positions, .position = next.position
#define CACHES .key_cache = self->key_cache, .value_cache = self->value_cache
    const assay_op *ops[] = {
        ASSAY_EMBEDDING(.table = self->table, .ids = next.ids, .out = x, .scale = 0.5F),
        ASSAY_ROPE(.x = x_heads, .out = x_heads, PLACE),
        ASSAY_GELU(.x = x, .out = h),
        ASSAY_KV_STORE(.keys = x_heads, .values = h_heads, CACHES, PLACE),
        ASSAY_ATTENTION(.q = x_heads, CACHES, PLACE, .out = h_heads, .window = CAPACITY),
        ASSAY_SOFTMAX(.x = h, .out = h),
        ASSAY_GATED_ACTIVATION(.gate = x, .up = h, .out = h),
        ASSAY_RMS_NORM(.x = h, .out = x),
        ASSAY_MATMUL(.x = x, .w = self->table, .out = self->logits),
        ASSAY_SOFTCAP(.x = self->logits, .out = self->logits, .cap = 30),
        ASSAY_SAMPLE(.logits = self->logits, .token = self->token, .top_k = top_k, .temperature = 8,
                     .uniform = next.uniform, .u = next.u),
    };
    assay_batch *batch = testbed_batch(bed);
    for (int i = 0; i < COUNT_OF(ops); i++)
        assay_batch_add(batch, ops[i]);
    return batch;
}

static void submit(testbed *bed, assay_batch *batch) {
    bool clamped;
    ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);
    ASSERT_OK(assay_batch_read_clamped(batch, &clamped, &bed->error), &bed->error);
    assert_false(clamped);
}

typedef struct transcript {
    float tokens[STEPS], logits[STEPS][VOCAB];
} transcript;

typedef enum method { ONE_BATCH, A_BATCH_FOR_EACH_STEP } method;

static void decode(testbed *bed, method method, int64_t top_k, transcript *result) {
    model self = random_model(bed);
    assay_batch *batch = record(bed, &self, (step){self.token, self.position, self.uniform}, top_k);
    for (int position = 0; position < STEPS; position++) {
        float u = (float)(position * 7 % STEPS) / STEPS, token;
        if (position % 5 == 4) // the host takes a turn, as it does with a prompt
            tensor_write(self.token, &(float){(float)position});
        if (method == ONE_BATCH) {
            tensor_write(self.position, &(float){(float)position});
            tensor_write(self.uniform, &u);
        } else {
            tensor_read(self.token, &token);
            step next = {HOST_INTEGERS((int32_t)token), .position = position, .u = u};
            batch = record(bed, &self, next, top_k);
        }
        submit(bed, batch);
        tensor_read(self.token, &result->tokens[position]);
        tensor_read(self.logits, result->logits[position]);
    }
    int changes = 0;
    for (int i = 1; i < STEPS; i++)
        changes += result->tokens[i] != result->tokens[i - 1];
    assert_true(changes > STEPS / 2);
}

static transcript first, second;

DEVICE_TEST(ids_positions_and_u_may_change_between_submits) {
    for (int64_t top_k = 0; top_k <= 40; top_k += 40) {
        decode(bed, ONE_BATCH, top_k, &first);
        decode(bed, A_BATCH_FOR_EACH_STEP, top_k, &second);
        assert_memory_equal(&first, &second, sizeof first);
    }
}

DEVICE_TEST(dependent_launch_changes_no_bit) {
    testbed serial = {0};
    serial.device =
        assay_device_open(ASSAY_DEVICE(.id = bed->id, .no_dependent_launch = true), &bed->error);
    REQUIRE(serial.device, "%s", bed->error.message);
    for (int64_t top_k = 0; top_k <= 40; top_k += 40) {
        decode(bed, ONE_BATCH, top_k, &first);
        decode(&serial, ONE_BATCH, top_k, &second);
        assert_memory_equal(&first, &second, sizeof first);
    }
    testbed_clear(&serial);
    assay_device_close(serial.device);
}

// Row i of the table is the logits that choose token i + 7, so the tokens count in sevens.
DEVICE_TEST(the_sampled_token_feeds_embedding_within_a_batch) {
    enum { SIZE = 64, LINKS = 5 };
    static float successors[SIZE][SIZE];
    for (int id = 0; id < SIZE; id++)
        successors[id][(id + 7) % SIZE] = 1;
    assay_tensor table = testbed_matrix(bed, ASSAY_F16, SIZE, SIZE, successors[0]);
    assay_tensor tokens = VECTOR(bed, ASSAY_I32, 0, 60);
    assay_tensor logits = RANDOM_TENSOR(bed, ASSAY_F32, 2, SIZE);
    assay_batch *batch = testbed_batch(bed);
    for (int link = 0; link < LINKS; link++) {
        assay_batch_add(batch, ASSAY_EMBEDDING(.table = table, .ids = tokens, .out = logits));
        assay_batch_add(batch, ASSAY_SAMPLE(.logits = logits, .token = tokens));
    }
    submit(bed, batch);
    ASSERT_TENSOR(tokens, ((const float[]){35, 31}), 0);
    submit(bed, batch);
    ASSERT_TENSOR(tokens, ((const float[]){6, 2}), 0);
}

DEVICE_TEST(integers_in_host_memory_are_copied_when_recorded) {
    assay_tensor table = testbed_matrix(bed, ASSAY_F32, 4, 1, (const float[]){10, 11, 12, 13});
    assay_tensor out = RANDOM_TENSOR(bed, ASSAY_F32, 2, 1);
    int32_t ids[] = {-1, 3, -1, 1}; // only the odd ones are the tensor's
    assay_tensor every_other = {
        .host = ids, .offset = sizeof *ids, .type = ASSAY_I32, .shape = {2}, .strides = {2}};
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_EMBEDDING(.table = table, .ids = every_other, .out = out));
    memset(ids, 0, sizeof ids);
    submit(bed, batch);
    ASSERT_TENSOR(out, ((const float[]){13, 11}), 0);
}

// Queries of zeros weigh all that they see alike.
DEVICE_TEST(a_tree_may_come_from_host_memory) {
    assay_tensor q = VECTOR(bed, ASSAY_F32, 0, 0, 0), cache = VECTOR(bed, ASSAY_F32, 6, 12, 24, 48);
    assay_tensor out = RANDOM_TENSOR(bed, ASSAY_F32, 3, 1, 1);
    cache = ASSAY_TENSOR(cache.buffer, ASSAY_F32, 4, 1, 1);
    int32_t ancestors[3][3] = {{1, 0, 0}, {1, 1, 0}, {1, 0, 1}};
    assay_tensor mask = {.host = ancestors, .type = ASSAY_I32, .shape = {3, 3}};
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, ASSAY_ATTENTION(.q = ASSAY_TENSOR(q.buffer, ASSAY_F32, 3, 1, 1),
                                           .key_cache = cache, .value_cache = cache, .mask = mask,
                                           .positions = HOST_INTEGERS(1), .out = out));
    memset(ancestors, 0, sizeof ancestors);
    submit(bed, batch);
    ASSERT_TENSOR(out, ((const float[]){9, 14, 22}), 1e-5);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_positions_and_u_may_change_between_submits),
        cmocka_unit_test(dependent_launch_changes_no_bit),
        cmocka_unit_test(the_sampled_token_feeds_embedding_within_a_batch),
        cmocka_unit_test(integers_in_host_memory_are_copied_when_recorded),
        cmocka_unit_test(a_tree_may_come_from_host_memory),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
