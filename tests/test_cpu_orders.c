// Variants that name the same order of summation give the same bits, whatever their level. Tuning
// relies on it, and so a result does not change with the width of a processor's vectors.
#include "backends/cpu/cpu.h"
#include "ops/matmul.h"
#include "runtime/choice.h"
#include "support/outputs.h"
#include "support/testing.h"

enum { MOST_VARIANTS = 16 };

// Every shape of tile, whole and at an edge, and more than one slice of k.
static const char *const products[] = {
    "m=1,31 n=83 k=1280 w=q4_0,q4_1,q5_0,q5_1,q8_0,q4_k,q5_k,q6_k",
    "m=1,31 n=83 k=300 w=f32,bf16 bias=f32",
    "m=390 n=40 k=64 w=f16,q4_0 residual=f32",
    NULL,
};

// Returns how many pairs it compared.
static int compare_variants(checker *checker) {
    const variant *variants = backend_variants(&cpu_backend, checker->test_case.op);
    uint64_t hashes[MOST_VARIANTS] = {0};
    int pairs = 0;
    FOR_EACH (i, variants) {
        assert_true(i < MOST_VARIANTS);
        subject subject = checker_subject(checker, &variants[i], true);
        if (subject.refusal)
            continue;
        hashes[i] = hash_of_outputs(checker, subject);
        for (int earlier = 0; earlier < i; earlier++) {
            if (!hashes[earlier] ||
                !variant_can_replace(&variants[i], &variants[earlier], &checker->layout.problem))
                continue;
            pairs++;
            if (hashes[earlier] == hashes[i])
                continue;
            text settings = {0};
            case_describe(&checker->test_case, &settings);
            FAIL_TEST("%s %s: %s and %s give other bits", checker->test_case.op->name,
                      text_string(&settings), variants[earlier].name, variants[i].name);
        }
    }
    return pairs;
}

TEST(one_order_gives_one_result) {
    assay_error error;
    assay_device *cpu = assay_device_open(ASSAY_DEVICE(.id = "cpu"), &error);
    REQUIRE(cpu, "%s", error.message);
    team *team;
    ASSERT_OK(team_new(1, &team, &error), &error);
    case_list cases = {0};
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        ASSERT_OK(case_list_add_lines(&cases, op_of(kind), op_of(kind)->quick_cases, &error),
                  &error);
    ASSERT_OK(case_list_add_lines(&cases, &op_matmul, products, &error), &error);

    int pairs = 0;
    for (int i = 0; i < cases.count; i++) {
        static checker checker;
        ASSERT_OK(checker_new(&checker, cpu, team, &cases.cases[i], 1, &error), &error);
        pairs += compare_variants(&checker);
        checker_free(&checker);
    }
    assert_true(pairs > 0);
    case_list_free(&cases);
    team_free(team);
    assay_device_close(cpu);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(one_order_gives_one_result)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
