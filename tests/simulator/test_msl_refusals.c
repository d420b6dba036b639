// What the simulator will not compile, and that it names the user's line.
#include "simulator/core_calls.h"

// `wrong` is line 3 of a source.
static void must_refuse(const char *wrong, const char *cause) {
    text source = {0};
    text_add(&source, "#include <metal_stdlib>\nusing namespace metal;\n%s\n", wrong);
    char *message = NULL;
    REQUIRE(!try_to_compile(text_string(&source), &message), "this compiles: %s", wrong);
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
}

TEST(address_spaces_are_held_to) {
    must_refuse(KERNEL("float *p = x;"), "pointer type must have explicit address space");
    must_refuse("struct s {}; void f(const s &v) {}", "reference type must have explicit");
    must_refuse("typedef float real; kernel void k(real *x) {}",
                "must point to device, constant or");
    must_refuse(KERNEL("thread float *p = x;"), "cannot become one to thread memory");
    must_refuse("void f(thread float &v) {} " KERNEL("f(*x);"), "cannot become one to thread");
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

    source.source = "#include <metal_tensor>";
    assert_null(msl_library_compile(&source, &message));
    assert_says(message, 0, "version 4.0");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_metal_lacks_is_refused),
        cmocka_unit_test(address_spaces_are_held_to),
        cmocka_unit_test(types_convert_only_as_metal_allows),
        cmocka_unit_test(kernels_are_well_formed),
        cmocka_unit_test(macros_and_the_version_reach_the_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
