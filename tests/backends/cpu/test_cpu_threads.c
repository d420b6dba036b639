// No result depends on the number of threads, and the calling one needs little stack.
#include <pthread.h>
#include <stdlib.h>

#include "ops/matmul.h"
#include "support/outputs.h"
#include "support/tiny_models.h"

static const int thread_counts[] = {1, 3, 8};

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CALLER_STACK_BYTES (8 * MIB)
#else
#define CALLER_STACK_BYTES (128 * KIB) // what musl gives a thread
#endif
#define CHECKER_STACK_BYTES (64 * KIB) // it has taken more than that before it submits

// Where a range of groups is taken as one block, whose shape then depends on the dealing.
static const char *const wide_products[] = {
    "m=1 n=12400 k=32 w=q4_0",
    "batch=2 m=1 n=1104 k=256 w=q8_0,q4_k gate=silu",
    "m=13 n=1100 k=64 w=f32,q5_0 bias=f32 residual=f32",
    NULL,
};

static assay_device *open_cpu(int threads) {
    assay_error error;
    assay_device *cpu = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = threads), &error);
    REQUIRE(cpu, "%s", error.message);
    return cpu;
}

// Returns how many variants take the case.
static int compare_variants(checker *checker, assay_device *const *cpus) {
    const op *op = checker->test_case.op;
    const variant *variants = backend_variants(checker->device->backend, op);
    int count = 0;
    FOR_EACH (i, variants) {
        subject subject = checker_subject(checker, &variants[i], true);
        if (subject.refusal)
            continue;
        uint64_t hashes[COUNT_OF(thread_counts)];
        for (int j = 0; j < COUNT_OF(thread_counts); j++) {
            checker->device = cpus[j];
            hashes[j] = hash_of_outputs(checker, subject);
            if (hashes[j] == hashes[0])
                continue;
            text settings = {0};
            case_describe(&checker->test_case, &settings);
            FAIL_TEST("%s/%s %s: other bits with %d threads", op->name, variants[i].name,
                      text_string(&settings), thread_counts[j]);
        }
        count++;
    }
    return count;
}

TEST(every_variant_gives_the_same_bits) {
    assay_error error;
    assay_device *cpus[COUNT_OF(thread_counts)];
    for (int i = 0; i < COUNT_OF(cpus); i++)
        cpus[i] = open_cpu(thread_counts[i]);
    team *team;
    ASSERT_OK(team_new(1, &team, &error), &error);
    case_list cases = {0};
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        ASSERT_OK(case_list_add_lines(&cases, op_of(kind), op_of(kind)->quick_cases, &error),
                  &error);
    ASSERT_OK(case_list_add_lines(&cases, &op_matmul, wide_products, &error), &error);

    int compared[OP_END] = {0};
    for (int i = 0; i < cases.count; i++) {
        static checker checker;
        ASSERT_OK(checker_new(&checker, cpus[0], team, &cases.cases[i], 1, &error), &error);
        compared[op_kind(cases.cases[i].op)] += compare_variants(&checker, cpus);
        checker_free(&checker);
    }
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        REQUIRE(compared[kind], "no variant of %s ran", op_of(kind)->name);
    case_list_free(&cases);
    team_free(team);
    for (int i = 0; i < COUNT_OF(cpus); i++)
        assay_device_close(cpus[i]);
}

// Those threads also load and quantize it.
static const float *logits_with(testbed *bed, int threads, const char *path, size_t chunk) {
    bed->device = open_cpu(threads);
    tiny_open(bed, path, ASSAY_Q4_0);
    const float *logits =
        tiny_logits(bed, tiny_sequence(bed, ASSAY_SEQUENCE(.context = TINY_TOKENS)), chunk);
    tiny_close();
    assay_device_close(bed->device);
    return logits;
}

TEST(so_does_a_model) {
    static testbed bed;
    test_path path = tiny_model("gemma3", (tiny_style){0});
    for (size_t chunk = 1; chunk <= TINY_TOKENS; chunk *= TINY_TOKENS) {
        const float *alone = logits_with(&bed, thread_counts[0], path.string, chunk);
        for (int i = 1; i < COUNT_OF(thread_counts); i++)
            assert_memory_equal(logits_with(&bed, thread_counts[i], path.string, chunk), alone,
                                sizeof(float[TINY_TOKENS][TINY_VOCAB]));
    }
    testbed_clear(&bed);
}

// Returns NULL if it fails.
static void *run_alone(void *test) {
    const struct CMUnitTest tests[] = {*(const struct CMUnitTest *)test};
    return cmocka_run_group_tests(tests, NULL, NULL) == 0 ? test : NULL;
}

static bool passes_with_stack(struct CMUnitTest test, size_t bytes) {
    void *passed = NULL;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setguardsize(&attributes, MIB); // a large frame would step over one page
    if (pthread_attr_setstacksize(&attributes, bytes) == 0 &&
        pthread_create(&thread, &attributes, run_alone, &test) == 0)
        pthread_join(thread, &passed);
    pthread_attr_destroy(&attributes);
    return passed;
}

int main(void) {
    const struct CMUnitTest variants = cmocka_unit_test(every_variant_gives_the_same_bits),
                            model = cmocka_unit_test(so_does_a_model);
    bool passed = passes_with_stack(variants, CALLER_STACK_BYTES + CHECKER_STACK_BYTES);
    return passes_with_stack(model, CALLER_STACK_BYTES) && passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
