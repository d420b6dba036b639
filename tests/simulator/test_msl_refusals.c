// What the simulator will not compile, and that it names the user's line.
#include "base/hash.h"
#include "simulator/core/translation.h"
#include "simulator/core_calls.h"

// `wrong` is line 3 of a source.
static void must_refuse(const char *wrong, const char *cause) {
    text source = {0};
    text_add(&source, "#include <metal_stdlib>\nusing namespace metal;\n%s\n", wrong);
    char *message = NULL;
    msl_library *library = try_to_compile(text_string(&source), &message);
    if (library) {
        REQUIRE(!msl_pipeline_create(library, "k", NULL, 0, &message), "this compiles: %s", wrong);
        msl_library_free(library);
    }
    assert_says(message, 3, cause);
    text_free(&source);
}

#define KERNEL(body) "kernel void k(device float *x, constant float &c) { " body " }"

TEST(what_metal_lacks_is_refused) {
    must_refuse(KERNEL("double d = *x;"), "'double' is not supported");
    must_refuse(KERNEL("long long n;"), "'long long' is not supported");
    must_refuse(KERNEL("again: goto again;"), "'goto' is not supported");
    must_refuse(KERNEL("int half = 1;"), "error: ");
    must_refuse(KERNEL("float a[int(c)];"), "variable length array");
    must_refuse("int g(int); int f(int n) { return g(n); } int g(int n) { return f(n); }",
                "recursion");
    must_refuse("int f(); " KERNEL("*x = f();"), "has no definition");
    must_refuse(KERNEL("static float z = 0;"), "cannot be static");
    must_refuse("template <class T> struct s { static void f() { if (1) { T static t[4]; } } };",
                "cannot be static");
}

TEST(address_spaces_are_held_to) {
    must_refuse(KERNEL("float *p = x;"), "pointer type must have explicit address space");
    must_refuse("struct s {}; void f(const s &v) {}", "reference type must have explicit");
    must_refuse("typedef float real; kernel void k(real *x) {}",
                "must point to device, constant or");
    must_refuse(KERNEL("thread float *p = x;"), "cannot become one to thread memory");
    must_refuse("void f(thread float &v) {} " KERNEL("f(*x);"), "cannot become one to thread");
    must_refuse(KERNEL("*x = ((const thread float *)x)[1];"), "cannot become one to thread");
    must_refuse(KERNEL("*x = (const thread float &)c;"), "cannot become one to thread");
    must_refuse(KERNEL("threadgroup float t[4]; float4 v = *(thread float4 *)t;"),
                "cannot become one to thread");
    must_refuse(KERNEL("*x = *reinterpret_cast<thread int *>(x);"), "cannot become one to thread");
    must_refuse(KERNEL("threadgroup float *p = x;"),
                "'threadgroup float *' with an lvalue of type 'device float *'");
    must_refuse(KERNEL("c = 1;"), "const-qualified type 'constant float");
    must_refuse("constexpr int n = 4;", "must reside in constant address space");
    must_refuse("void f() { threadgroup float t[4]; }", "address space");
}

TEST(types_convert_only_as_metal_allows) {
    must_refuse(KERNEL("float4 v = half4(c);"), "no viable conversion");
    must_refuse(KERNEL("bfloat b = c;"), "no viable conversion");
    must_refuse(KERNEL("*x = max(1, 2u);"), "ambiguous");
    must_refuse(KERNEL("*x = as_type<half>(c);"), "two types of the same size");
    must_refuse(KERNEL("float2 v = c; v = v.xz;"), "a component that the vector lacks");
    must_refuse("constant float2 v = {1, 2, 3};", "excess elements");
    must_refuse(KERNEL("float2 v = {c, c, c}; *x = v.x;"), "excess elements");
}

TEST(kernels_are_well_formed) {
    must_refuse("kernel int k() { return 0; }", "a kernel returns void");
    must_refuse("kernel void k(int n) {}", "a pointer, a reference or a thread attribute");
    must_refuse("kernel void k(int i [[thread_position_in_grid]]) {}", "a uint or a ushort");
    must_refuse("kernel void k(uint i [[thread_position]]) {}", "attribute 'thread_position'");
    must_refuse(
        "kernel void k(uint i [[thread_position_in_grid]], uint2 n [[threads_per_grid]]) {}",
        "all be scalars, or all vectors");
    must_refuse("kernel void k(device int *x [[buffer(31)]]) {}", "at most 30");
    must_refuse("kernel void k(device int *a [[buffer(0)]], device int *b [[buffer(0)]]) {}",
                "'b' has the index 0, and so has 'a'");
    must_refuse("kernel void k() { (; }", "closes no bracket");
    must_refuse("#include <vector>", "'vector' file not found");
}

TEST(macros_and_the_version_reach_the_source) {
    const char *macros[] = {"NAME=named", "FLAG"};
    msl_source source = {.source =
                             "#if FLAG && __METAL_VERSION__ == 310\nkernel void NAME() {}\n#endif",
                         .macros = macros,
                         .macro_count = 2,
                         .language_version = 310,
                         .cache_folder = getenv("ASSAY_CACHE")};
    char *message = NULL;
    msl_library *library = msl_library_compile(&source, &message);
    REQUIRE(library, "%s", message);
    assert_int_equal(msl_library_function_count(library), 1);
    assert_string_equal(msl_library_function_name(library, 0), "named");
    msl_library_free(library);

    source.source = "kernel void k(device bfloat *x) {}";
    source.language_version = 300;
    assert_null(msl_library_compile(&source, &message));
    assert_says(message, 1, "bfloat needs MSL 3.1");

    source.source = "#include <metal_tensor>";
    assert_null(msl_library_compile(&source, &message));
    assert_says(message, 0, "version 4.0");
}

// Runs of a source are overwritten with others of its own, or with pieces that steer translation.
TEST(translating_any_source_ends_with_code_or_a_cause) {
    static const char *const files[] = {"arguments", "language", "tensors"};
    static const char *const pieces[] = {" kernel ",
                                         " template ",
                                         " threadgroup ",
                                         "() device;",
                                         " alignas ",
                                         " decltype ",
                                         " namespace ",
                                         " [[host_name]] ",
                                         " [[function_constant]] ",
                                         " [[]] ",
                                         "::",
                                         "<",
                                         ">",
                                         "?",
                                         ":",
                                         ";",
                                         "=",
                                         "\"",
                                         "\n#"};
    int64_t rounds = 600, translated = 0;
    for (uint64_t round = 0; round < (uint64_t)rounds; round++) {
        text original = read_kernels(files[round % 3]), source = {0}, log = {0}, code = {0};
        size_t at = random_at(round, 0) % original.length, cut = random_at(round, 1) % 12;
        text_add_bytes(&source, original.data, at);
        for (uint64_t i = 0; i <= round % 4; i++)
            text_add(&source, "%s",
                     pieces[random_at(round, 2 + i) % (sizeof pieces / sizeof *pieces)]);
        if (round % 7 && at + cut < original.length)
            text_add(&source, "%s", original.data + at + cut);
        translation result;
        if (translation_make(text_string(&source), &log, &result)) {
            translation_write(&result, 0, result.kernel_count, &code);
            REQUIRE(!code.failed, "round %d wrote nothing", (int)round);
            translated++;
        } else {
            REQUIRE(strstr(text_string(&log), ": error: "), "round %d has no cause", (int)round);
        }
        translation_free(&result);
        text_free(&original);
        text_free(&source);
        text_free(&log);
        text_free(&code);
    }
    assert_in_range(translated, rounds / 10, rounds - rounds / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_metal_lacks_is_refused),
        cmocka_unit_test(address_spaces_are_held_to),
        cmocka_unit_test(types_convert_only_as_metal_allows),
        cmocka_unit_test(kernels_are_well_formed),
        cmocka_unit_test(macros_and_the_version_reach_the_source),
        cmocka_unit_test(translating_any_source_ends_with_code_or_a_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
