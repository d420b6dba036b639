// No variant takes a call on a processor that lacks its level, where it would be an illegal
// instruction. Only plans run here, so any processor can stand for the lesser ones. And which
// variant takes a product of a few more than 8 rows.
#include <string.h>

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

TEST(tiles_take_over_where_they_are_faster) {
    static const struct {
        const char *line, *start;
    } expected[] = {
        {"m=9,16 k=4096 w=f32,f16,bf16 math=exact,fast", "rows_"},
        {"m=24 k=4096 w=f16,bf16", "rows_"},
        {"m=25 k=4096 w=bf16", "tiled_"},
        {"m=16 k=576 w=bf16", "rows_"},
        {"m=17 k=576 w=bf16", "tiled_"},
        {"m=9 k=64 w=bf16", "tiled_"},
        {"m=8,25 k=64,4096 w=bf16 invariant=1", "rows_"},
    };
    assay_error error;
    assay_device *cpu = assay_device_open(ASSAY_DEVICE(.id = "cpu"), &error);
    REQUIRE(cpu, "%s", error.message);
    capabilities able = cpu->capabilities;
    for (int i = 0; able.simd && i < COUNT_OF(expected); i++) {
        case_list cases = {0};
        const char *const lines[] = {expected[i].line, NULL};
        ASSERT_OK(case_list_add_lines(&cases, &op_matmul, lines, &error), &error);
        for (int j = 0; j < cases.count; j++) {
            case_layout layout;
            ASSERT_OK(checker_validate(cpu, &cases.cases[j], &layout, &error), &error);
            const variant *chosen = variant_choose(backend_variants(&cpu_backend, &op_matmul),
                                                   &layout.problem, &able, &(plan){0});
            REQUIRE(strstr(chosen->name, expected[i].start) == chosen->name, "%s got %s",
                    expected[i].line, chosen->name);
        }
        case_list_free(&cases);
    }
    assay_device_close(cpu);
    if (!able.simd)
        skip();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_variant_refuses_a_processor_below_its_level),
        cmocka_unit_test(tiles_take_over_where_they_are_faster),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
