// Finds the chains of recorded batches with no GPU present, follows their data by the rules of the
// resident kernel, and compiles one. With ASSAY_COMPILE_ALL set, it compiles every style's.
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/resident/chain.h"
#include "base/hash.h"
#include "runtime/batch_state.h"
#include "support/cuda_gpus.h"
#include "support/decoders.h"

// ---- A device that has addresses, and no memory ----

static assay_status allocate(assay_buffer *buffer, assay_error *error) {
    static uint64_t next = 1 << 20;
    (void)error;
    buffer->address = next;
    next += (uint64_t)round_up((int64_t)buffer->bytes, 256);
    return ASSAY_OK;
}

static void release(assay_buffer *buffer) {
    (void)buffer;
}

static assay_status drop(assay_buffer *buffer, size_t offset, const void *data, size_t bytes,
                         assay_error *error) {
    (void)buffer, (void)offset, (void)data, (void)bytes, (void)error;
    return ASSAY_OK;
}

static assay_status read_zeros(assay_buffer *buffer, size_t offset, void *data, size_t bytes,
                               assay_error *error) {
    (void)buffer, (void)offset, (void)error;
    memset(data, 0, bytes);
    return ASSAY_OK;
}

static int set_up(void **state) {
    static backend absent;
    static assay_device device = {&absent, .references = 1, .info.memory_bytes = GIB};
    static testbed bed = {&device};
    absent = cuda_backend;
    absent.allocate = allocate;
    absent.release = release;
    absent.write = drop;
    absent.read = read_zeros;
    device.capabilities = cuda_gpu(90);
    *state = &bed;
    return 0;
}

static int tear_down(void **state) {
    testbed_clear(*state);
    return 0;
}

static chain_list chains_of(testbed *bed, const assay_batch *batch) {
    chain_list list;
    ASSERT_OK(batch_first_error(batch, &bed->error), &bed->error);
    ASSERT_OK(resident_find_chains(batch->steps, batch->program.step_count,
                                   &bed->device->capabilities, &list, &bed->error),
              &bed->error);
    return list;
}

static int count_chains(testbed *bed, const assay_batch *batch) {
    chain_list list = chains_of(bed, batch);
    int count = list.count;
    resident_free_chains(&list);
    return count;
}

static assay_batch *step_of(testbed *bed, const toy_decoder *model, bool marks) {
    assay_batch *batch = testbed_batch(bed);
    toy_decoder_record(model, batch, marks);
    return batch;
}

// ---- Decoders ----

static void assert_compiles(testbed *bed, const resident_chain *chain) {
    cuda_compiler compiler;
    if (cuda_compiler_load(&compiler, 13, NULL) != ASSAY_OK)
        return;
    text source = {0};
    cubin code;
    resident_assemble(chain, &source);
    ASSERT_OK(cuda_compile(&compiler, source.data, bed->device->capabilities.architecture, "",
                           &code, &bed->error),
              &bed->error);
    free(code.data);
    text_free(&source);
}

DEVICE_TEST(a_whole_step_is_one_chain) {
    FOR_EACH (i, decoder_styles) {
        toy_decoder model = toy_decoder_new(bed, &decoder_styles[i]);
        assay_batch *batch = step_of(bed, &model, false);
        chain_list list = chains_of(bed, batch);
        REQUIRE(list.count == 1 && list.chains->step_count == batch->program.step_count,
                "%s is not one chain", decoder_styles[i].name);
        assert_true(list.chains->launch.shared_bytes <= bed->device->capabilities.shared_bytes);
        if (decoder_styles[i].is_unfused || getenv("ASSAY_COMPILE_ALL")) // it has the most kinds
            assert_compiles(bed, list.chains);
        resident_free_chains(&list);
        testbed_clear(bed);
    }
}

DEVICE_TEST(what_does_not_fit_keeps_its_launches) {
    decoder_style style = decoder_styles[0];
    style.ffn = style.vocab = style.capacity = 256;
    toy_decoder model = toy_decoder_new(bed, &style);
    assert_int_equal(count_chains(bed, step_of(bed, &model, true)), 0);

    style.capacity = 32768;
    style.head_dim = 64;
    toy_decoder long_model = toy_decoder_new(bed, &style);
    assert_int_equal(count_chains(bed, step_of(bed, &long_model, false)), 0);

    // A second step reads the caches that the first has written, so it begins another chain.
    assay_batch *batch = step_of(bed, &model, false);
    toy_decoder_record(&model, batch, false);
    assert_int_equal(count_chains(bed, batch), 2);

    capabilities *device = &bed->device->capabilities;
    device->dependent_launch = false;
    assert_int_equal(count_chains(bed, batch), 0);
    for (int i = 0; i < CUDA_GPU_COUNT; i++) {
        *device = cuda_gpu(cuda_architectures[i]);
        assert_int_equal(count_chains(bed, step_of(bed, &model, false)),
                         cuda_architectures[i] == 90);
    }
    *device = cuda_gpu(90);

    // As when one op is timed: nothing is handed over.
    batch = testbed_batch(bed);
    for (int i = 0; i < 20; i++)
        assay_batch_add(batch, ASSAY_MATMUL(.x = model.hidden, .w = model.output,
                                            .residual = model.logits, .out = model.logits));
    assert_int_equal(count_chains(bed, batch), 0);
}

DEVICE_TEST(a_long_cache_takes_room_from_the_ring) {
    decoder_style style = decoder_styles[0];
    style.ffn = style.vocab = 256;
    style.capacity = 8200;
    toy_decoder model = toy_decoder_new(bed, &style);
    chain_list list = chains_of(bed, step_of(bed, &model, false));
    assert_int_equal(list.count, 1);
    assert_true(list.chains->launch.shared_bytes <= 195 * KIB);
    resident_free_chains(&list);
}

// ---- Tangles ----
//
// A value is a hash of how it came about.

typedef struct machine {
    uint64_t base; // the address of the values
    uint64_t values[TANGLE_VALUES];
    uint64_t mail[64 * TANGLE_WIDTH], row[TANGLE_WIDTH];
    bool was_read[TANGLE_VALUES], was_written[TANGLE_VALUES]; // within this chain
    int normed_products;
} machine;

static int64_t place_of(const machine *self, uint64_t address) {
    return (int64_t)((address - self->base) / sizeof(float));
}

static void compute(const step *op, const uint64_t *x, const uint64_t *residual, uint64_t *out) {
    uint64_t all = hash_bytes((uintptr_t)op, x, TANGLE_WIDTH * sizeof *x);
    for (int i = 0; i < TANGLE_WIDTH; i++)
        out[i] = random_at(all + (uint64_t)i, residual ? residual[i] : 0);
}

static void run_alone(machine *self, const step *op) {
    uint64_t *named[3] = {0};
    const char *const names[] = {"x", "residual", "out"};
    FOR_EACH (i, op->problem.op->operands)
        for (int j = 0; j < COUNT_OF(names); j++)
            if (strcmp(op->problem.op->operands[i].name, names[j]) == 0 &&
                op->problem.views[i].rank)
                named[j] = self->values + place_of(self, op->problem.views[i].address);
    REQUIRE(named[0] && named[2], "an operand is missing");
    compute(op, named[0], named[1], named[2]);
}

static const uint64_t *receive(machine *self, inlet in, const view *tensor) {
    if (!tensor->rank)
        return NULL;
    if (in.from != FROM_MEMORY)
        return (in.from == FROM_MAIL ? self->mail : self->row) + in.offset;
    int64_t first = place_of(self, tensor->address);
    memset(self->was_read + first, true, TANGLE_WIDTH);
    return self->values + first;
}

static void deliver(machine *self, const chain_stage *stage, int index, const uint64_t *out) {
    outlet to = stage->header.outlets[index];
    if (to.mail != NO_MAIL)
        memcpy(self->mail + to.mail, out, sizeof self->row);
    for (uint32_t i = to.kept_begin; i < to.kept_end; i++) {
        int64_t place = place_of(self, stage->plan.outputs[index]->address) + i;
        REQUIRE(!self->was_written[place], "two stages race to write a value");
        self->was_written[place] = true;
        self->values[place] = out[i];
    }
}

static void run_stage(machine *self, const chain_stage *stage) {
    uint64_t out[TANGLE_WIDTH];
    compute(stage->plan.steps, receive(self, stage->header.inlets[0], stage->plan.inputs[0]),
            receive(self, stage->header.inlets[1], stage->plan.inputs[1]), out);
    deliver(self, stage, 0, out);
    if (stage->plan.is_replicated)
        memcpy(self->row, out, sizeof out);
    if (stage->plan.step_count == 1)
        return;
    compute(stage->plan.steps + 1, out, NULL, out);
    deliver(self, stage, 1, out);
    memset(self->row, 0, sizeof self->row); // only some blocks have the norm's result
    self->normed_products++;
}

static void run_chain(machine *self, const resident_chain *chain) {
    memset(self->was_read, 0, sizeof self->was_read);
    memset(self->was_written, 0, sizeof self->was_written);
    memset(self->mail, 0, sizeof self->mail);
    assert_true(chain->mail_values <= COUNT_OF(self->mail));
    for (int i = 0; i < chain->stage_count; i++)
        run_stage(self, &chain->stages[i]);
    for (int i = 0; i < TANGLE_VALUES; i++)
        REQUIRE(!self->was_read[i] || !self->was_written[i], "a write races with a read");
    for (const deferred_copy *copy = chain->copies; copy < chain->copies + chain->copy_count;
         copy++)
        memcpy(self->values + place_of(self, copy->target), self->mail + copy->mail,
               copy->count * sizeof(uint64_t));
}

DEVICE_TEST(chains_leave_what_separate_launches_do) {
    enum { TANGLES = 300, OPS = 60 };
    assay_buffer *values = testbed_buffer(bed, TANGLE_VALUES * sizeof(float));
    assay_tensor square = RANDOM_TENSOR(bed, ASSAY_BF16, TANGLE_WIDTH, TANGLE_WIDTH);
    int chained = 0, normed_products = 0;
    for (uint64_t seed = 0; seed < TANGLES; seed++) {
        assay_batch *batch = testbed_batch(bed);
        record_tangle(batch, values, square, seed, OPS, false);
        chain_list list = chains_of(bed, batch);
        static machine separate, resident;
        separate.base = values->address;
        for (int i = 0; i < TANGLE_VALUES; i++)
            separate.values[i] = (uint64_t)i;
        resident = separate;
        for (int i = 0; i < OPS; i++)
            run_alone(&separate, &batch->steps[i]);
        for (int i = 0; i < OPS;) {
            const resident_chain *chain = chain_at(&list, &batch->steps[i]);
            if (chain)
                run_chain(&resident, chain);
            else
                run_alone(&resident, &batch->steps[i]);
            i += chain ? chain->step_count : 1;
            chained += chain ? chain->step_count : 0;
        }
        REQUIRE(memcmp(separate.values, resident.values, sizeof separate.values) == 0,
                "tangle %d differs", (int)seed);
        normed_products += resident.normed_products;
        resident_free_chains(&list);
        assay_batch_free(bed->batches[--bed->batch_count]);
    }
    REQUIRE(chained > TANGLES * OPS / 4, "only %d ops were in chains", chained);
    assert_true(normed_products > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_whole_step_is_one_chain, tear_down),
        cmocka_unit_test_teardown(what_does_not_fit_keeps_its_launches, tear_down),
        cmocka_unit_test_teardown(a_long_cache_takes_room_from_the_ring, tear_down),
        cmocka_unit_test_teardown(chains_leave_what_separate_launches_do, tear_down),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
