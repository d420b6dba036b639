// Metal's plans, with no device: Apple's limits, the shapes that matmul2d must not get, and the
// choices on which the same bits depend.
#include <ctype.h>
#include <string.h>

#include "backends/metal/metal.h"
#include "base/embedded.h"
#include "base/sizes.h"
#include "harness/check/case.h"
#include "support/testing.h"

extern const embedded_file metal_sources[];

#define LIST_OF(kind, variants) [kind] = (variants),
static const variant *const lists[OP_END] = {METAL_OPS(LIST_OF)};

static capabilities gpu_with(int language_version) {
    return (capabilities){
        .compute_units = 40, .architecture = language_version, .shared_bytes = 32768};
}

static case_list cases_of(const op *op, const char *const *lines) {
    case_list cases = {0};
    assay_error error;
    ASSERT_OK(case_list_add_lines(&cases, op, lines, &error), &error);
    return cases;
}

static problem problem_of(const test_case *test_case) {
    case_layout layout;
    assay_error error;
    ASSERT_OK(case_lay_out(test_case, PACKING_NONE, &layout, &error), &error);
    return layout.problem;
}

// Every case of the line must go to the variant, or none.
static void assert_choice(const op *op, const char *line, int language_version, const char *name,
                          bool is_chosen) {
    case_list cases = cases_of(op, (const char *[]){line, NULL});
    capabilities device = gpu_with(language_version);
    for (int i = 0; i < cases.count; i++) {
        problem call = problem_of(&cases.cases[i]);
        plan plan;
        const variant *chosen = variant_choose(lists[op_kind(op)], &call, &device, &plan);
        REQUIRE(chosen && (strcmp(chosen->name, name) == 0) == is_chosen,
                "case %d of '%s' goes to %s", i, line, chosen ? chosen->name : "no variant");
    }
    case_list_free(&cases);
}

#define BF16 " x=bf16 w=bf16"

TEST(matmul2d_gets_only_the_shapes_that_it_gets_right) {
    static const char *const taken[] = {"m=64,2048 n=96,256,2048 k=32,4096" BF16,
                                        "batch=2 m=64 n=96 k=64 x=f16 w=f16 w.batch=1"};
    static const char *const refused[] = {
        "m=32,63,65,96 n=128 k=64" BF16,
        "m=64 n=32,64,112,127 k=64" BF16,
        "m=64 n=128 k=8,16,48" BF16,
        "m=64 n=128 k=64 invariant=1" BF16,
        "m=64 n=128 k=64 bias=f32" BF16,
        "m=64 n=128 k=64 softcap=30" BF16,
        "m=64 n=128 k=64 out=bf16" BF16,
        "m=64 n=128 k=64 x.layout=transposed,padded,unaligned" BF16,
        "m=64 n=128 k=64 w.layout=transposed,padded,unaligned" BF16,
        "m=64 n=128 k=64 out.layout=transposed,padded,unaligned" BF16,
        "m=64 n=128 k=64 x=f32,f16 w=bf16",
    };
    for (int i = 0; i < COUNT_OF(taken); i++) {
        assert_choice(&op_matmul, taken[i], MSL_TENSORS, "tensor_ops", true);
        assert_choice(&op_matmul, taken[i], MSL_BFLOAT, "simdgroup_matrix", true);
    }
    for (int i = 0; i < COUNT_OF(refused); i++)
        assert_choice(&op_matmul, refused[i], MSL_TENSORS, "tensor_ops", false);
}

TEST(the_rows_do_not_change_the_variant_where_bits_are_promised) {
    assert_choice(&op_matmul, "m=1,2,8 n=96 k=256 w=f32,bf16,q4_0,q6_k x.layout=plain,unaligned",
                  MSL_TENSORS, "simdgroup_rows", true);
    assert_choice(&op_matmul, "m=1,2,8 n=96 k=256 w=f32,q4_0 w.layout=transposed", MSL_TENSORS,
                  "plain", true);
    assert_choice(&op_matmul, "m=1,9,64,4096 n=96 k=256 x=bf16 w=bf16,q4_k invariant=1",
                  MSL_TENSORS, "simdgroup_matrix", true);
    assert_choice(&op_attention, "batch=1,300 rows=1,9,512 ctx=600,70000 causal=1 invariant=1",
                  MSL_TENSORS, "split_keys", true);
}

static void assert_within_limits(const dispatch *kernel, int language_version) {
    size_t inline_bytes = 0;
    int buffers = 1 + (kernel->fill_constants != NULL);
    for (int i = 0; i < kernel->argument_count; i++) {
        argument next = kernel->arguments[i];
        bool is_tensor = next.kind == ARGUMENT_TENSOR;
        inline_bytes += is_tensor ? sizeof(metal_tensor) : sizeof(int64_t);
        buffers += is_tensor || next.kind == ARGUMENT_SCRATCH || next.kind == ARGUMENT_CLAMP_FLAG;
        REQUIRE(next.kind != ARGUMENT_I32 || next.integer == (int32_t)next.integer,
                "argument %d of %s does not fit", i, kernel->entry);
    }
    REQUIRE(inline_bytes <= 4096 && buffers <= 31, "%s has too many arguments", kernel->entry);
    // A pipeline that needs many registers may not get the 1,024 threads that a small one does.
    REQUIRE(kernel->groups > 0 && kernel->threads <= 256 && kernel->threads % SIMD_WIDTH == 0,
            "%s cannot be launched", kernel->entry);
    for (int i = 0; i < kernel->define_count && language_version < MSL_BFLOAT; i++)
        REQUIRE(strcmp(kernel->defines[i].value, "bfloat") != 0, "%s needs bfloat", kernel->entry);
}

static void plan_every_variant(int kind, const char *const *lines, int language_version) {
    case_list cases = cases_of(op_of(kind), lines);
    capabilities device = gpu_with(language_version);
    const variant *list = lists[kind];
    for (int i = 0; i < cases.count; i++) {
        problem call = problem_of(&cases.cases[i]);
        FOR_EACH (j, list) {
            plan plan;
            const char *refusal = variant_plan(&list[j], &call, &device, &plan);
            REQUIRE(!refusal || list[j + 1].name, "%s/plain %s", op_of(kind)->name, refusal);
            for (int k = 0; k < plan.dispatch_count && !refusal; k++)
                assert_within_limits(&plan.dispatches[k], language_version);
        }
    }
    case_list_free(&cases);
}

TEST(every_case_has_plans_within_the_limits) {
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        REQUIRE(lists[kind], "Metal lacks %s", op_of(kind)->name);
        plan_every_variant(kind, op_of(kind)->check_cases, MSL_OLDEST);
        plan_every_variant(kind, op_of(kind)->bench_cases, MSL_TENSORS);
    }
}

TEST(the_kernels_number_the_types_as_the_library_does) {
    const char *rest = embedded_text(metal_sources, "common/prelude.mh");
    for (assay_type type = 0; type < FORMAT_COUNT; type++) {
        rest = strstr(rest, "TYPE_");
        REQUIRE(rest, "prelude.mh lacks %s", assay_type_name(type));
        rest += strlen("TYPE_");
        for (const char *letter = assay_type_name(type); *letter; letter++)
            REQUIRE(*rest++ == toupper(*letter), "%s is out of place", assay_type_name(type));
        REQUIRE(*rest == ',', "%s is out of place", assay_type_name(type));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(matmul2d_gets_only_the_shapes_that_it_gets_right),
        cmocka_unit_test(the_rows_do_not_change_the_variant_where_bits_are_promised),
        cmocka_unit_test(every_case_has_plans_within_the_limits),
        cmocka_unit_test(the_kernels_number_the_types_as_the_library_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
