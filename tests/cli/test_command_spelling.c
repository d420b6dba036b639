// Settings, names and lists as people type them.
#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "base/spelling.h"
#include "formats/names.h"
#include "support/kernel_files.h"
#include "support/tensor_files.h"

static void assert_same_case(const op *op, const char *typed, const char *clean) {
    case_list cases = {0};
    assay_error error;
    ASSERT_OK(case_list_add_lines(&cases, op, (const char *[]){typed, clean, NULL}, &error),
              &error);
    REQUIRE(cases.count == 2 && cases_are_equal(cases.cases, cases.cases + 1), "%s is not %s",
            typed, clean);
    case_list_free(&cases);
}

TEST(a_setting_has_any_usual_spelling) {
    assert_same_case(&op_matmul, "M=3 w=Q4_0 x=float16 out=torch.bfloat16 bias=FP32",
                     "m=3 w=q4_0 x=f16 out=bf16 bias=f32");
    assert_same_case(&op_matmul, "w=GGML_TYPE_Q4_K x=half bias=None W.Layout=Transposed math=FAST",
                     "w=q4_k x=f16 bias=none w.layout=transposed math=fast");
    assert_same_case(&op_attention, "causal=False invariant=yes head-dim=32 data=Wide",
                     "causal=0 invariant=1 head_dim=32 data=wide");
    assert_same_case(&op_matmul, "fused=off invariant=TRUE", "fused=0 invariant=1");
    assert_string_equal(type_spelling("float64"), "f64");
    assert_string_equal(type_spelling("float128"), "float128");
    assert_false(truth_find("-1", &(bool){0}));
    json_t *typed = run_for_json("check RMSNorm rows=1 dim=8 --quick=true", 0);
    assert_string_equal(string_field(typed, "results.0.op"), "rms_norm");
    run_passing("assay check matmul/Columns m=1 n=4 k=4 w.layout=transposed --device CPU");
}

TEST(no_two_names_of_an_op_are_spelled_alike) {
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        test_case usual = case_default(op_of(kind));
        setting all[CASE_MAX_SETTINGS];
        int count = case_settings(&usual, all);
        for (int i = 0; i < count; i++)
            for (int j = 0; j < i; j++)
                REQUIRE(!spelled_alike(all[i].name, all[j].name), "%s: %s", usual.op->name,
                        all[i].name);
    }
}

TEST(a_misspelling_gets_a_suggestion) {
    static const char *const slips[][2] = {
        {"assay bnech", "(did you mean 'bench'?)"},
        {"assay bench --devcie=cpu", "(did you mean '--device'?)"},
        {"assay bench -json x", "(did you mean '--json'?)"},
        {"assay run m --temperatur 1", "(did you mean '--temperature'?)"},
        {"assay run m --top_k 1", "(did you mean '--top-k'?)"},
        {"assay list sofmax", "(did you mean 'softmax'?)"},
        {"assay check matmul/colums --device cpu", "(did you mean 'columns'?)"},
        {"assay check rms_norm epsilon=1 --device cpu", "(did you mean 'eps'?)"},
        {"assay check matmul math=fats --device cpu", "(did you mean 'fast'?)"},
        {"assay bench --suite ladder --device cpu", "(did you mean 'ladders'?)"},
        {"assay check matmul q=1 --device cpu", "has no 'q'; it has"},
        {"assay bench --frobnicate", "'--frobnicate'; see"},
    };
    for (int i = 0; i < COUNT_OF(slips); i++)
        run_refused(slips[i][0], 2, slips[i][1]);
}

TEST(a_comma_that_may_separate_thousands_is_refused) {
    static const char *const doubtful[][2] = {
        {"1,024", "1024"},      {"0,05", "with a point"}, {"1e4,500,000", "500000"},
        {"64, 1,024", "1024"},  {"10,000", "10000"},      {"8,192", "8192"},
        {"16,384", "16384"},    {"32,768", "32768"},      {"151,936", "151936"},
        {"1,536", "1536"},      {"4,194,304", "4194304"}, {"64,512,1,024", "1024"},
        {"4096,8,192", "8192"}, {"1,048,576", "1048576"}, {"8,192,16,384", "8192"},
    };
    assay_error error;
    for (int i = 0; i < COUNT_OF(doubtful); i++)
        ASSERT_FAILS(check_commas(doubtful[i][0], &error), &error, ASSAY_ERROR_ARGUMENT,
                     doubtful[i][1]);
    static const char *const sweeps[] = {"64,128,256", "1,0.5",   "0.5,120", "128,384",
                                         "256,768",    "1,8,192", "1,127",   "512,256,128",
                                         "2,128,256",  "0,100",   "1,0",     "16, 384"};
    for (int i = 0; i < COUNT_OF(sweeps); i++)
        ASSERT_OK(check_commas(sweeps[i], &error), &error);
    run_refused("assay check add rows=1 dim=1,024 --device cpu", 2, "write 1024 for the number");
    ASSERT_CONTAINS(run_shell("assay check add rows=1 dim=50,257 --device cpu").errors,
                    "for one, write 50257");
    assert_string_equal(run_shell("assay check add rows=1 dim=50,57 --device cpu").errors, "");
    json_t *swept = run_for_json("check add rows=1 'dim=16, 384'", 0);
    assert_true(number_field(swept, "results.0.case.dim") == 16);
}

TEST(powers_of_two_are_a_sweep_in_pairs_and_never_when_grouped) {
    for (int64_t first = 1; first <= 1 << 20; first *= 2) {
        for (int64_t second = 1; second <= 1 << 20; second *= 2) {
            words list = {""};
            string_append(list.string, sizeof list.string, "%" PRId64 ",%" PRId64, first, second);
            REQUIRE(check_commas(list.string, NULL) == ASSAY_OK, "%s is refused", list.string);
        }
        words grouped = {""};
        string_append(grouped.string, sizeof grouped.string, "%" PRId64 ",%03" PRId64, first / 1000,
                      first % 1000);
        if (first > 1000 && first < 1000000)
            REQUIRE(check_commas(grouped.string, NULL), "%s is taken", grouped.string);
    }
}

TEST(a_kernel_file_is_read_in_the_same_way) {
    if (!has_device("webgpu"))
        skip();
    write_file("typed.wgsl",
               "//@ case n=8 T=f32 SKIP=False\n//@ in x torch.float32[n]\n"
               "//@ out y T[n]\n//@ scratch spare UInt32[4]\n"
               "//@ grid n\n//@ reference Copy\n//@ math Exact\n"
               "@group(0) @binding(2) var<storage, read_write> spare: array<u32>;\n" KERNEL(
                   "{% if not SKIP %} y[id.x] = {{ T }}(x[id.x]); {% endif %}"));
    results_of("check typed.wgsl", 0);
    json_t *results = results_of("check typed.wgsl T=FP32 SKIP=no math=FAST", 0);
    assert_string_equal(string_field(results, "0.case.T"), "f32");
    results_of("check typed.wgsl SKIP=True", 1);
    run_refused("assay check typed.wgsl n=1,024", 2, "write 1024");
    run_refused("assay check typed.wgsl skip=1", 2, "(did you mean 'SKIP'?)");
    static const char *const slips[][2] = {
        {"//@ case m=16,384\n" COPY_FILE, "slip.wgsl:1: 16,384 may be one number"},
        {"//@ tune B=64,1,024\n" COPY_FILE, "slip.wgsl:1: 1,024 may be one number"},
        {"//@ scratch s f32[4,096]\n" COPY_FILE, "slip.wgsl:1: 4,096 would be two numbers"},
        {"//@ refrence copy\n" COPY_FILE, "(did you mean 'reference'?)"},
    };
    for (int i = 0; i < COUNT_OF(slips); i++) {
        write_file("slip.wgsl", slips[i][0]);
        run_refused("assay check slip.wgsl", 2, slips[i][1]);
    }
}

static void save_row(const char *name, float special) {
    float values[64];
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = i % 3 == 2 ? special : (float)i / 16;
    fixture file = make_npy(NPY_HEADER("<f4", "(2, 32)"), values, sizeof values);
    temporary_write(".", name, file.data, file.bytes);
}

TEST(an_input_has_minus_infinity_where_the_op_takes_it) {
    save_row("masked.npy", -INFINITY);
    save_row("plus.npy", INFINITY);
    fixture wide = make_npy(NPY_HEADER("<f8", "(2,)"), (double[]){0, -1e300}, 2 * sizeof(double));
    temporary_write(".", "wide.npy", wide.data, wide.bytes);
    run_for_json("check softmax x=f32,f16,bf16 --input x=masked.npy", 0);
    run_for_json("check sample temperature=0,1 --input logits=masked.npy", 0);
    run_refused("assay check softmax --input x=plus.npy --device cpu", 2,
                "value 2 of plus.npy is +inf, and softmax promises no result for that in x");
    run_refused("assay check rms_norm --input x=masked.npy --device cpu", 2, "is -inf");
    run_refused("assay check softmax --input x=wide.npy --device cpu", 2, "value 1 is -1e+300");
    if (!has_device("webgpu"))
        return;
#define MASKED_FILE(type, reference)                                                               \
    "//@ in x " type                                                                               \
    "[64] file(masked.npy)\n//@ out y f32[64]\n//@ grid 64\n//@ reference " reference "\n"
    write_file("hide.py", "def hide(x):\n    return x.clip(min=0)\n");
    write_file("mask.wgsl",
               MASKED_FILE("f32", "python hide.py:hide") KERNEL("y[id.x] = max(x[id.x], 0);"));
    results_of("check mask.wgsl", 0);
    write_file("mask.wgsl", MASKED_FILE("f32", "gelu") COPY_KERNEL);
    run_refused("assay check mask.wgsl", 2, "is -inf, and gelu promises no result");
    write_file("mask.wgsl", MASKED_FILE("q8_0", "python hide.py:hide") COPY_KERNEL);
    run_refused("assay check mask.wgsl", 2, "is -inf, which q8_0 cannot hold");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_setting_has_any_usual_spelling),
        cmocka_unit_test(no_two_names_of_an_op_are_spelled_alike),
        cmocka_unit_test(a_misspelling_gets_a_suggestion),
        cmocka_unit_test(a_comma_that_may_separate_thousands_is_refused),
        cmocka_unit_test(powers_of_two_are_a_sweep_in_pairs_and_never_when_grouped),
        cmocka_unit_test(a_kernel_file_is_read_in_the_same_way),
        cmocka_unit_test(an_input_has_minus_infinity_where_the_op_takes_it),
    };
    return cmocka_run_group_tests(tests, kernel_files_setup, kernel_files_teardown);
}
