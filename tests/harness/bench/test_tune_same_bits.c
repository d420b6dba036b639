// Tuning believes what variants declare of their order. This holds them to it.
#include "ops/matmul.h"
#include "runtime/choice.h"
#include "support/devices.h"
#include "support/outputs.h"

// Returns how many variants could replace the usual one.
static int compare_candidates(checker *checker) {
    const problem *problem = &checker->layout.problem;
    const capabilities *device = &checker->device->capabilities;
    const variant *list = backend_variants(checker->device->backend, problem->op);
    const variant *usual = variant_choose(list, problem, device, &(plan){0});
    uint64_t wanted = 0;
    int count = 0;
    for (const variant *other = usual; other && other->name; other++) {
        if (other == usual || !variant_can_replace(other, usual, problem) ||
            variant_plan(other, problem, device, &(plan){0}))
            continue;
        if (count++ == 0)
            wanted = hash_of_outputs(checker, checker_subject(checker, usual, false));
        if (hash_of_outputs(checker, checker_subject(checker, other, false)) != wanted) {
            text settings = {0};
            case_describe(&checker->test_case, &settings);
            FAIL_TEST("%s %s: %s and %s name one order, but their bits differ", problem->op->name,
                      text_string(&settings), usual->name, other->name);
        }
    }
    return count;
}

// Returns in how many cases any variant could. It frees the list.
static int compare_cases(testbed *bed, case_list *cases) {
    team *team;
    ASSERT_OK(team_new(1, &team, &bed->error), &bed->error);
    int compared = 0;
    for (int i = 0; i < cases->count; i++) {
        checker checker;
        ASSERT_OK(checker_new(&checker, bed->device, team, &cases->cases[i], 1, &bed->error),
                  &bed->error);
        compared += compare_candidates(&checker) > 0;
        checker_free(&checker);
    }
    case_list_free(cases);
    team_free(team);
    return compared;
}

DEVICE_TEST(variants_of_one_order_give_the_same_bits) {
    case_list cases = {0};
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        ASSERT_OK(case_list_add_lines(&cases, op_of(kind), op_of(kind)->quick_cases, &bed->error),
                  &bed->error);
    assert_true(compare_cases(bed, &cases) > 0);
}

DEVICE_TEST(avx512_gives_the_bits_of_avx2) {
    // Every shape of tile, whole and at an edge, and more than one slice of k.
    static const char *const products[] = {
        "m=1,31 n=83 k=1280 w=q4_0,q4_1,q5_0,q5_1,q8_0,q4_k,q5_k,q6_k math=fast",
        "m=31 n=83 k=512 w=f32,bf16,q4_0,q6_k bias=f32",
        "m=390 n=40 k=300 w=f16 w.layout=plain,transposed residual=f32",
        NULL,
    };
    if (!bed->device->capabilities.avx512)
        skip();
    case_list cases = {0};
    ASSERT_OK(case_list_add_lines(&cases, &op_matmul, products, &bed->error), &bed->error);
    int count = cases.count;
    assert_int_equal(compare_cases(bed, &cases), count);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variants_of_one_order_give_the_same_bits),
        cmocka_unit_test(avx512_gives_the_bits_of_avx2),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
