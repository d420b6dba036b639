// On a Hopper GPU: a resident kernel leaves the very bytes that separate launches do, and ends
// whatever else the device is doing. A hang ends the test by its alarm.
#include <assay/kernel.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/cuda/resident/chain.h"
#include "base/machine.h"
#include "runtime/batch_state.h"
#include "support/decoders.h"

static char *own_path;

// The same work recorded twice, and the buffer that it writes.
typedef struct rivals {
    testbed *bed;
    assay_batch *resident, *separate;
    assay_buffer *state;
    uint8_t *before, *expected, *found;
} rivals;

static rivals rivals_new(testbed *bed, assay_buffer *state) {
    int64_t bytes = (int64_t)assay_buffer_bytes(state);
    return (rivals){bed,
                    testbed_batch(bed),
                    testbed_batch(bed),
                    state,
                    testbed_memory(bed, bytes, 1),
                    testbed_memory(bed, bytes, 1),
                    testbed_memory(bed, bytes, 1)};
}

static rivals rivals_of(testbed *bed, const toy_decoder *model) {
    rivals self = rivals_new(bed, model->state);
    toy_decoder_record(model, self.resident, false);
    toy_decoder_record(model, self.separate, true);
    return self;
}

static void save(const rivals *self, uint8_t *bytes) {
    assay_error error;
    ASSERT_OK(assay_buffer_read(self->state, 0, bytes, assay_buffer_bytes(self->state), &error),
              &error);
}

// Runs a batch from the state `before`, and returns its clamp flag.
static bool run_from_before(const rivals *self, assay_batch *batch, uint8_t *after) {
    assay_error error;
    bool clamped;
    size_t bytes = assay_buffer_bytes(self->state);
    ASSERT_OK(assay_buffer_write(self->state, 0, self->before, bytes, &error), &error);
    ASSERT_OK(assay_batch_submit(batch, &error), &error);
    ASSERT_OK(assay_batch_read_clamped(batch, &clamped, &error), &error);
    save(self, after);
    return clamped;
}

static bool expect(const rivals *self) {
    save(self, self->before);
    return run_from_before(self, self->separate, self->expected);
}

static void assert_as_expected(const rivals *self, bool clamped, const char *name, int number) {
    bool same_flag = run_from_before(self, self->resident, self->found) == clamped;
    for (size_t i = 0, bytes = assay_buffer_bytes(self->state); i < bytes; i++)
        REQUIRE(self->found[i] == self->expected[i], "%s %d: byte %zu differs", name, number, i);
    REQUIRE(same_flag, "%s %d: the clamp flag differs", name, number);
}

static int count_resident_steps(const assay_batch *batch) {
    const program *program = &batch->program;
    chain_list list;
    assay_error error;
    ASSERT_OK(resident_find_chains(program->steps, program->step_count,
                                   &program->device->capabilities, &list, &error),
              &error);
    int count = 0;
    for (int i = 0; i < list.count; i++)
        count += list.chains[i].step_count;
    resident_free_chains(&list);
    return count;
}

// ---- The same bits ----

// The positions reach one split, several, all with several tiles each, a ring that has wrapped,
// the clamps, an idle sequence and a page that is missing. They go back too, which would find mail
// that was not reset.
static void compare_steps(testbed *bed, const decoder_style *style) {
    static const int positions[] = {0,    1,    63,   64, 127,   128, 299, 5,   211,  300,
                                    1023, 1100, 7999, -3, 20000, 130, -1,  590, 1199, 2100};
    const char *only = getenv("ASSAY_TEST_STYLE");
    if (only && strcmp(only, style->name) != 0)
        return;
    toy_decoder model = toy_decoder_new(bed, style);
    rivals both = rivals_of(bed, &model);
    for (int i = 0; i < COUNT_OF(positions); i++) {
        toy_decoder_move(&model, positions[i]);
        assert_as_expected(&both, expect(&both), style->name, positions[i]);
    }
    // Mail is told by its not being this NaN.
    ASSERT_OK(assay_buffer_write(model.state, 0, &(int32_t){-1}, sizeof(int32_t), &bed->error),
              &bed->error);
    assert_as_expected(&both, expect(&both), style->name, 0);
    assert_int_equal(count_resident_steps(both.resident), both.resident->program.step_count);
    assert_int_equal(count_resident_steps(both.separate), 0);
    testbed_clear(bed);
}

DEVICE_TEST(a_step_has_the_bits_of_separate_launches) {
    FOR_EACH (i, decoder_styles)
        compare_steps(bed, &decoder_styles[i]);
}

DEVICE_TEST(ops_that_overlap_at_random_do_too) {
    enum { TANGLES = 20, OPS = 60 };
    assay_tensor square = RANDOM_TENSOR(bed, ASSAY_BF16, TANGLE_WIDTH, TANGLE_WIDTH);
    int resident = 0;
    for (int seed = 0; seed < TANGLES; seed++) {
        rivals both = rivals_new(bed, RANDOM_TENSOR(bed, ASSAY_F32, TANGLE_VALUES).buffer);
        record_tangle(both.resident, both.state, square, (uint64_t)seed, OPS, false);
        record_tangle(both.separate, both.state, square, (uint64_t)seed, OPS, true);
        assert_as_expected(&both, expect(&both), "tangle", seed);
        resident += count_resident_steps(both.resident);
    }
    assert_in_range(resident, OPS, TANGLES * OPS - 1); // some in chains, and some not
}

// ---- In company ----

static toy_decoder small_decoder(testbed *bed) {
    decoder_style style = decoder_styles[0];
    style.capacity = 512;
    toy_decoder model = toy_decoder_new(bed, &style);
    toy_decoder_move(&model, 400);
    return model;
}

// Each device has a stream of its own.
static testbed *another_stream(testbed *bed) {
    testbed *other = testbed_memory(bed, 1, sizeof *other);
    other->device = assay_device_open(ASSAY_DEVICE(.id = bed->id), &bed->error);
    REQUIRE(other->device, "%s", bed->error.message);
    return other;
}

static void close_stream(testbed *other) {
    testbed_clear(other);
    assay_device_close(other->device);
}

// A block of it leaves no room for a resident one, and stays until flags[1] is set.
static const char hog[] = "__global__ void hog(volatile int *flags, int faults) {\n"
                          "    atomicAdd((int *)flags, 1);\n"
                          "    while (!flags[1]) {}\n"
                          "    if (faults) __trap();\n"
                          "}\n";

// Returns the flags, once its blocks are running. They can be reached on `bed`'s stream.
static assay_buffer *start_hog(testbed *bed, testbed *other, int blocks, int faults) {
    assay_error *error = &bed->error;
    assay_buffer *theirs = VECTOR(other, ASSAY_I32, 0, 0).buffer;
    assay_buffer *flags = testbed_keep(
        bed, assay_buffer_adopt(bed->device, host_pointer(theirs->address), theirs->bytes, error));
    assay_kernel *kernel = assay_kernel_new(other->device, ASSAY_KERNEL(.code = hog), error);
    assay_batch *batch = testbed_batch(other);
    assay_batch_launch(
        batch, ASSAY_LAUNCH(kernel, .grid = {(uint32_t)blocks}, .shared_bytes = 200 * KIB,
                            .arguments = {{theirs}, {.value = &faults, .bytes = sizeof faults}}));
    assay_kernel_free(kernel);
    ASSERT_OK(assay_batch_submit(batch, error), error);
    for (int32_t started = 0; started < blocks;)
        ASSERT_OK(assay_buffer_read(flags, 0, &started, sizeof started, error), error);
    return flags;
}

static assay_status release_hog(assay_buffer *flags) {
    return assay_buffer_write(flags, sizeof(int32_t), &(int32_t){1}, sizeof(int32_t), NULL);
}

// The other kernel does not end until the step has.
static void run_on_few_multiprocessors(testbed *bed, toy_decoder model) {
    rivals both = rivals_of(bed, &model);
    bool clamped = expect(&both);
    assert_as_expected(&both, clamped, "alone", 0);
    int all = assay_device_describe(bed->device)->compute_units;
    const int free_counts[] = {all - 1, all / 2, 3, 1};
    for (int i = 0; i < COUNT_OF(free_counts); i++) {
        testbed *other = another_stream(bed);
        assay_buffer *flags = start_hog(bed, other, all - free_counts[i], false);
        for (int turn = 0; turn < 3; turn++)
            assert_as_expected(&both, clamped, "multiprocessors:", free_counts[i]);
        assert_int_equal(release_hog(flags), ASSAY_OK);
        close_stream(other);
        assert_as_expected(&both, clamped, "alone again", i);
    }
}

DEVICE_TEST(it_makes_do_with_the_multiprocessors_that_are_free) {
    run_on_few_multiprocessors(bed, small_decoder(bed));
}

// Their blocks also wait for each other within a stage.
DEVICE_TEST(so_do_experts_and_heads_that_share_their_keys) {
    const decoder_style *style = decoder_styles;
    while (style->delta_heads == style->delta_key_heads)
        style++;
    toy_decoder model = toy_decoder_new(bed, style);
    toy_decoder_move(&model, 1);
    run_on_few_multiprocessors(bed, model);
}

static void submit_often(assay_batch *first, assay_batch *second) {
    assay_error error;
    for (int i = 0; i < 200; i++)
        ASSERT_OK(assay_batch_submit(i % 2 ? second : first, &error), &error);
}

DEVICE_TEST(two_streams_share_the_device) {
    testbed *other = another_stream(bed);
    toy_decoder models[] = {small_decoder(bed), small_decoder(other)};
    rivals pairs[] = {rivals_of(bed, &models[0]), rivals_of(other, &models[1])};
    for (int i = 0; i < 2; i++)
        save(&pairs[i], pairs[i].before);
    submit_often(pairs[0].separate, pairs[1].separate);
    for (int i = 0; i < 2; i++) {
        save(&pairs[i], pairs[i].expected);
        run_from_before(&pairs[i], pairs[i].resident, pairs[i].found); // to prepare it
        ASSERT_OK(assay_buffer_write(pairs[i].state, 0, pairs[i].before, pairs[i].state->bytes,
                                     &bed->error),
                  &bed->error);
    }
    submit_often(pairs[0].resident, pairs[1].resident);
    for (int i = 0; i < 2; i++) {
        save(&pairs[i], pairs[i].found);
        assert_memory_equal(pairs[i].found, pairs[i].expected, pairs[i].state->bytes);
    }
    close_stream(other);
}

static pid_t start_child(char *role) {
    pid_t child;
    assert_int_equal(
        posix_spawn(&child, own_path, NULL, NULL, (char *[]){own_path, role, NULL}, environ), 0);
    return child;
}

// Compares steps until a child that does the same, or that faults, has ended well.
static void run_beside(testbed *bed, char *role) {
    toy_decoder model = small_decoder(bed);
    rivals both = rivals_of(bed, &model);
    assert_as_expected(&both, expect(&both), role, 0);
    int status = -1;
    for (pid_t child = start_child(role); waitpid(child, &status, WNOHANG) == 0;)
        assert_as_expected(&both, false, role, 1);
    assert_int_equal(status, 0);
    assert_as_expected(&both, false, role, 2);
}

DEVICE_TEST(two_processes_share_the_device) {
    run_beside(bed, "child_steps");
}

DEVICE_TEST(a_fault_ends_it_with_an_error_and_spares_other_processes) {
    run_beside(bed, "child_faults");
}

DEVICE_TEST(child_steps) {
    toy_decoder model = small_decoder(bed);
    rivals both = rivals_of(bed, &model);
    expect(&both);
    for (int i = 0; i < 100; i++)
        assert_as_expected(&both, false, "child", i);
}

// Another kernel faults among resident ones.
DEVICE_TEST(child_faults) {
    toy_decoder model = small_decoder(bed);
    rivals both = rivals_of(bed, &model);
    assert_as_expected(&both, expect(&both), "child", 0);
    testbed *third = another_stream(bed);
    assay_buffer *flags = start_hog(third, another_stream(bed), 8, true);
    for (int i = 0; i < 500; i++)
        ASSERT_OK(assay_batch_submit(both.resident, &bed->error), &bed->error);
    release_hog(flags);
    while (assay_batch_submit(both.resident, NULL) == ASSAY_OK &&
           assay_batch_wait(both.resident, NULL) == ASSAY_OK)
        continue;
    assert_int_equal(assay_batch_wait(both.resident, NULL), ASSAY_ERROR_DEVICE);
    _exit(EXIT_SUCCESS);
}

// An argument names the one test to run.
int main(int count, char **arguments) {
    enum { PATIENCE_S = 300 };
    alarm(PATIENCE_S);
    own_path = arguments[0];
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cuda"), NULL);
    bool is_able =
        device && device->capabilities.architecture == 90 && device->capabilities.dependent_launch;
    assay_device_close(device);
    if (!is_able)
        return EXIT_SKIPPED;
    setenv("ASSAY_TEST_DEVICE", "cuda:0", true);
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    else
        cmocka_set_skip_filter("child_*");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_has_the_bits_of_separate_launches),
        cmocka_unit_test(ops_that_overlap_at_random_do_too),
        cmocka_unit_test(it_makes_do_with_the_multiprocessors_that_are_free),
        cmocka_unit_test(so_do_experts_and_heads_that_share_their_keys),
        cmocka_unit_test(two_streams_share_the_device),
        cmocka_unit_test(two_processes_share_the_device),
        cmocka_unit_test(a_fault_ends_it_with_an_error_and_spares_other_processes),
        cmocka_unit_test(child_steps),
        cmocka_unit_test(child_faults),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
