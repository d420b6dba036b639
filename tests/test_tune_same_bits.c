// Tuning believes what variants declare of their order. This holds them to it.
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

DEVICE_TEST(variants_of_one_order_give_the_same_bits) {
    team *team;
    ASSERT_OK(team_new(1, &team, &bed->error), &bed->error);
    case_list cases = {0};
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        ASSERT_OK(case_list_add_lines(&cases, op_of(kind), op_of(kind)->quick_cases, &bed->error),
                  &bed->error);
    int compared = 0;
    for (int i = 0; i < cases.count; i++) {
        checker checker;
        ASSERT_OK(checker_new(&checker, bed->device, team, &cases.cases[i], 1, &bed->error),
                  &bed->error);
        compared += compare_candidates(&checker);
        checker_free(&checker);
    }
    assert_true(compared > 0);
    case_list_free(&cases);
    team_free(team);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variants_of_one_order_give_the_same_bits),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
