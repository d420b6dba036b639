// Which CUDA variant takes a call. Plans need no device, so this runs without a GPU.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "ops/attention.h"
#include "support/suspects.h"

static capabilities gpu_number(int index) {
    return index ? cuda_capabilities(80, 108, 163 * KIB)  // an A100
                 : cuda_capabilities(90, 132, 227 * KIB); // an H100
}

static const variant *choose(const test_case *test_case, capabilities gpu, plan *plan) {
    case_layout layout;
    assay_error error;
    ASSERT_OK(case_lay_out(test_case, gpu.packing, &layout, &error), &error);
    const variant *chosen =
        variant_choose(backend_variants(&cuda_backend, test_case->op), &layout.problem, &gpu, plan);
    REQUIRE(chosen, "no variant takes a case of %s", test_case->op->name);
    return chosen;
}

TEST(typical_calls_get_the_variant_meant_for_them) {
    static const char *const expected[][2] = {
        {"matmul m=1 w=f32", "rows_fma"},
        {"matmul m=8 w=bf16", "rows_mma"},
        {"matmul m=1 w=q4_0", "rows_mma"},
        {"matmul m=1 w=q4_0 math=fast", "rows_mma_bf16"},
        {"matmul m=1 w=q4_0 x=bf16 math=fast", "rows_mma"},
        {"matmul m=1 w=q8_0 w.layout=plain", "rows_fma"},
        {"matmul m=1 w=f16 w.layout=unaligned", "rows_fma"},
        {"matmul m=4 w=q4_0 w.layout=transposed", "columns_fma"},
        {"matmul m=9 w=f32", "register_tiles"},
        {"matmul m=9 w=q4_0", "rows_mma"},
        {"matmul m=9 w=bf16", "rows_mma"},
        {"matmul m=512 w=bf16", "register_tiles"},
        {"matmul m=9 w=q4_0 w.layout=plain", "tiled"},
        {"sample vocab=151936 k=0", "histogram"},
        {"sample batch=512 vocab=128256 settings=f32", "rows"},
        {"matmul m=512 w=wq8 invariant=1", "rows_mma"},
        {"rms_norm dim=16384", "registers"},
        {"layer_norm dim=16385", "plain"},
    };
    for (int i = 0; i < 2 * COUNT_OF(expected); i++) {
        test_case test_case = parse_case(expected[i / 2][0]);
        const char *name = choose(&test_case, gpu_number(i % 2), &(plan){0})->name;
        REQUIRE(strcmp(name, expected[i / 2][1]) == 0, "%s got %s", expected[i / 2][0], name);
    }
}

TEST(many_rows_get_the_newest_tensor_cores_there_are) {
    static const char *const expected[][3] = {
        // the case, then on an A100 and on an H100
        {"matmul m=512 x=bf16 w=bf16", "warp_matrix", "warpgroup_matrix"},
        {"matmul m=512 x=f16 w=f16 w.layout=transposed", "warp_matrix", "warpgroup_matrix"},
        {"matmul m=1 w=q4_0 math=fast invariant=1", "warp_packed", "warpgroup_packed"},
        {"attention rows=512 kv=f16 math=fast", "warp_tiles", "warpgroup_tiles"},
        {"attention rows=1 kv=f16 math=fast invariant=1", "warp_tiles", "warpgroup_tiles"},
        {"matmul m=512 w=bf16 math=fast", "warp_bf16", "warpgroup_bf16"},
        {"matmul m=512 w=f16 math=fast", "warp_recast", "warpgroup_recast"},
        {"matmul m=9 w=q4_0 math=fast", "warp_packed", "sixteen_rows"},
        {"matmul m=512 w=q4_0 math=fast", "warp_packed", "warpgroup_packed"},
    };
    for (int i = 0; i < 2 * COUNT_OF(expected); i++) {
        test_case test_case = parse_case(expected[i / 2][0]);
        capabilities gpu = gpu_number(i % 2);
        assert_string_equal(choose(&test_case, gpu, &(plan){0})->name,
                            expected[i / 2][gpu.architecture == 90 ? 2 : 1]);
    }
}

static bool warps_take_turns(const variant *chosen) {
    const variant *list = backend_variants(&cuda_backend, &op_matmul);
    FOR_EACH (i, list)
        if (strstr(list[i].name, "rows_mma") && list[i].order == chosen->order)
            return true;
    return false;
}

// A variant's order, with those of its constants that decide which thread sums which terms.
static words order_of(const test_case *test_case, capabilities gpu) {
    plan plan;
    const variant *chosen = choose(test_case, gpu, &plan);
    words order = {""};
    string_append(order.string, sizeof order.string, "order %d", chosen->order);
    const dispatch *product = &plan.dispatches[plan.dispatch_count - 1];
    long parts = 1; // of k: blocks may share it, and each may sum several shares apart
    for (int i = 0; i < product->define_count; i++) {
        const define *next = &product->defines[i];
        if (strcmp(next->name, warps_take_turns(chosen) ? "THREADS" : "SPLIT") == 0 ||
            strcmp(next->name, "OWN_SHARES") == 0)
            parts *= strtol(next->value, NULL, 10);
    }
    string_append(order.string, sizeof order.string, " %ld", parts);
    return order;
}

static void assert_one_order(test_case test_case, capabilities gpu) {
    static const int64_t rows[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 33, 512, 70000};
    static const layout layouts[] = {LAYOUT_PLAIN, LAYOUT_TRANSPOSED, LAYOUT_PADDED,
                                     LAYOUT_UNALIGNED};
    words alone = order_of(&test_case, gpu);
    for (int i = 0; i < COUNT_OF(rows) * COUNT_OF(layouts); i++) {
        test_case.axes[MATMUL_M] = rows[i / COUNT_OF(layouts)];
        test_case.operands[MATMUL_X].layout = layouts[i % COUNT_OF(layouts)];
        if (test_case.axes[MATMUL_M] > MATMUL_FEW_ROWS && !test_case.invariant)
            return;
        words order = order_of(&test_case, gpu);
        if (strcmp(order.string, alone.string) == 0)
            continue;
        text settings = {0};
        case_describe(&test_case, &settings);
        FAIL_TEST("%s sums by '%s', but one row by '%s'", text_string(&settings), order.string,
                  alone.string);
    }
}

TEST(the_order_of_a_sum_does_not_depend_on_the_rows) {
    const char *const lines[] = {
        "m=1 n=64,16384 k=96,3072 x=f32,f16,bf16 w=f32,f16,bf16,q4_0,q8_0,wq8 "
        "w.layout=packed,plain,transposed math=exact,fast invariant=0,1",
        "m=1 n=64,16384 k=768,3072 w=q5_1,q4_k,q6_k math=exact,fast invariant=0,1",
        "m=1 n=64 k=3072 w=f32,bf16,q4_0 w.layout=unaligned invariant=0,1",
        NULL,
    };
    case_list list = {0};
    assay_error error;
    ASSERT_OK(case_list_add_lines(&list, &op_matmul, lines, &error), &error);
    assert_true(list.count > 0);
    for (int i = 0; i < 2 * list.count; i++)
        assert_one_order(list.cases[i / 2], gpu_number(i % 2));
    case_list_free(&list);
}

// The variant's order, and how it cuts up the keys.
static words attention_order_of(const test_case *test_case, capabilities gpu) {
    plan plan;
    words order = {""};
    string_append(order.string, sizeof order.string, "order %d",
                  choose(test_case, gpu, &plan)->order);
    for (int i = 0; i < plan.dispatches[0].define_count; i++) {
        const define *next = &plan.dispatches[0].defines[i];
        if (strcmp(next->name, "SPLITS") == 0 || strcmp(next->name, "SPAN") == 0 ||
            strcmp(next->name, "KEYS") == 0)
            string_append(order.string, sizeof order.string, " %s=%s", next->name, next->value);
    }
    return order;
}

// A cache that one row may wrap can be too short for more rows to wrap.
TEST(the_splits_of_attention_do_not_depend_on_the_rows) {
    const char *const lines[] = {
        "rows=2,8,600 ctx=1025 window=0,256,1024,5000 kv=f32,f16 capacity=1025,4096 math=fast "
        "positions=none causal=1 invariant=1",
        NULL,
    };
    case_list list = {0};
    assay_error error;
    ASSERT_OK(case_list_add_lines(&list, &op_attention, lines, &error), &error);
    assert_true(list.count > 0);
    for (int i = 0; i < 2 * list.count; i++) {
        test_case one_row = list.cases[i / 2];
        one_row.axes[ATTENTION_ROWS] = 1;
        words alone = attention_order_of(&one_row, gpu_number(i % 2));
        words order = attention_order_of(&list.cases[i / 2], gpu_number(i % 2));
        if (strcmp(order.string, alone.string) == 0)
            continue;
        text settings = {0};
        case_describe(&list.cases[i / 2], &settings);
        FAIL_TEST("%s sums by '%s', but one row by '%s'", text_string(&settings), order.string,
                  alone.string);
    }
    case_list_free(&list);
}

static const variant *plan_cache(const char *call, int capacity, int limit, int gpu, plan *plan) {
    char settings[200];
    snprintf(settings, sizeof settings, "attention ctx=512 %s capacity=%d max_capacity=%d", call,
             capacity, limit);
    test_case test_case = parse_case(settings);
    return choose(&test_case, gpu_number(gpu), plan);
}

// The same kernels sum in the same order, and a cache that has grown compiles nothing.
TEST(a_cache_has_the_same_kernels_at_every_size) {
    static const char *const calls[] = {
        "rows=1 heads=4 kv_heads=1 head_dim=256 kv=f16 math=fast",
        "rows=1 heads=9 kv_heads=3 head_dim=64 kv=f32",
        "rows=1 heads=16 kv_heads=8 head_dim=128 kv=f16 math=fast invariant=1",
        "rows=128 heads=16 kv_heads=8 head_dim=128 kv=f16 math=fast",
        "rows=512 heads=8 kv_heads=4 head_dim=256 kv=f16 math=fast",
        "rows=512 heads=8 kv_heads=4 head_dim=256 kv=f16 math=fast mostly_short=1",
    };
    for (int i = 0; i < 2 * COUNT_OF(calls); i++) {
        plan small = {0}, whole = {0};
        assert_ptr_equal(plan_cache(calls[i / 2], 512, 131072, i % 2, &small),
                         plan_cache(calls[i / 2], 131072, 131072, i % 2, &whole));
        assert_int_equal(small.dispatch_count, whole.dispatch_count);
        assert_true(small.scratch_bytes <= whole.scratch_bytes);
        for (int j = 0; j < small.dispatch_count; j++)
            for (int k = 0; k < small.dispatches[j].define_count; k++)
                assert_string_equal(small.dispatches[j].defines[k].value,
                                    whole.dispatches[j].defines[k].value);
    }
}

TEST(exact_math_never_gets_a_variant_that_rounds) {
    case_list list = {0};
    assay_error error;
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        ASSERT_OK(case_list_add_lines(&list, op_of(kind), op_of(kind)->check_cases, &error),
                  &error);
    for (int i = 0; i < 2 * list.count; i++) {
        list.cases[i / 2].math = ASSAY_MATH_EXACT;
        assert_false(
            variant_needs_fast_math(choose(&list.cases[i / 2], gpu_number(i % 2), &(plan){0})));
    }
    case_list_free(&list);
}

static const char *plan_with_extras(const problem *problem, const capabilities *device,
                                    plan *plan) {
    (void)device;
    const int64_t *extras = problem->axes;
    dispatch *kernel = plan_gpu_kernel(plan, "source", "entry", 1, 32);
    for (int i = 0; i < DISPATCH_MAX_ARGUMENTS + extras[0]; i++)
        dispatch_i32(kernel, i);
    for (int i = 1; i < DISPATCH_MAX_DEFINES + extras[1]; i++)
        dispatch_define(kernel, "NAME", i);
    for (int i = 1; i < PLAN_MAX_DISPATCHES + extras[2]; i++)
        plan_host_kernel(plan, NULL, 1);
    return NULL;
}

TEST(a_plan_that_overflows_is_refused) {
    const variant greedy = {"greedy", .plan = plan_with_extras};
    capabilities gpu = gpu_number(0);
    assert_null(variant_plan(&greedy, &(problem){&op_add}, &gpu, &(plan){0}));
    for (int kind = 0; kind < 3; kind++) {
        problem call = {&op_add};
        call.axes[kind] = 2;
        const char *refusal = variant_plan(&greedy, &call, &gpu, &(plan){0});
        REQUIRE(refusal && strstr(refusal, "than a plan holds"), "overflow %d went unseen", kind);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(typical_calls_get_the_variant_meant_for_them),
        cmocka_unit_test(many_rows_get_the_newest_tensor_cores_there_are),
        cmocka_unit_test(the_order_of_a_sum_does_not_depend_on_the_rows),
        cmocka_unit_test(the_splits_of_attention_do_not_depend_on_the_rows),
        cmocka_unit_test(a_cache_has_the_same_kernels_at_every_size),
        cmocka_unit_test(exact_math_never_gets_a_variant_that_rounds),
        cmocka_unit_test(a_plan_that_overflows_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
