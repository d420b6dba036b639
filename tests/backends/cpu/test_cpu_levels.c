// No variant takes a call on a processor that lacks its level, where it would be an illegal
// instruction. Only plans run here, so any processor can stand for the lesser ones.
#include "backends/cpu/cpu.h"
#include "harness/check/checker.h"
#include "support/levels.h"
#include "support/testing.h"

// Returns how many variants had to refuse.
static int assert_refusals(const problem *problem, const capabilities *able) {
    const variant *variants = backend_variants(&cpu_backend, problem->op);
    int count = 0;
    FOR_EACH (i, variants) {
        if (!lacks_level_of(able, &variants[i]))
            continue;
        REQUIRE(variant_plan(&variants[i], problem, able, &(plan){0}), "%s/%s does not refuse",
                problem->op->name, variants[i].name);
        count++;
    }
    return count;
}

TEST(a_variant_refuses_a_processor_below_its_level) {
    assay_error error;
    assay_device *cpu = assay_device_open(ASSAY_DEVICE(.id = "cpu"), &error);
    REQUIRE(cpu, "%s", error.message);
    case_list cases = {0};
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        ASSERT_OK(case_list_add_lines(&cases, op_of(kind), op_of(kind)->quick_cases, &error),
                  &error);
    capabilities lesser = cpu->capabilities;
    lesser.avx512 = lesser.dot_product = false;
    int refusals = 0;
    for (int i = 0; i < 2 * cases.count; i++) {
        case_layout layout;
        ASSERT_OK(checker_validate(cpu, &cases.cases[i / 2], &layout, &error), &error);
        lesser.simd = i % 2;
        refusals += assert_refusals(&layout.problem, &lesser);
    }
    case_list_free(&cases);
    assay_device_close(cpu);
    if (!refusals)
        skip(); // this architecture has one level
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_variant_refuses_a_processor_below_its_level),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
