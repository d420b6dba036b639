// Kernel files as far as their plans, which takes no device, and templates by themselves.
#include <glob.h>
#include <stdlib.h>

#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "fuzz/targets.h"
#include "harness/kernel_file/case.h"
#include "harness/kernel_file/starter.h"

// What neither the starters nor the examples have.
static const char *const rarities[] = {
    "//@ case m=2,3 type=f16 data=normal\n//@ tune tile=4,8\n//@ let n = 2 * tile\n"
    "//@ require m < n\n//@ in x type[m, 32] uniform(-1, 1)\n//@ in w f32[32, n] constant(2)\n"
    "//@ out y f32[m, n]\n//@ scratch s u32[n] index(4)\n//@ reference matmul w=w.axes(1, 0)\n"
    "//@ math fast\n//@ tolerance atol=1e-3 rtol=0\n//@ flops m * n\n//@ bytes n\n"
    "//@ options -DA -I \"a b\"\n//@ entry k<1>\n//@ grid m, 1, 1\n//@ block 32\n//@ shared 4\n"
    "//@ args x, w, y, s, i64(n), bool(true), vec2f(1, 2)\n"
    "#define A \\\n1\n__global__ void k() { int a[1][1] = {{1}}; } int main() { \"\\\"\"; }",

    "//@ case size=4\n//@ inout x q8_0[32] zeros\n//@ reference python a.py:f\n//@ grid 1\n"
    "enable subgroups, f16; /* /* */ */ override size = 1u; struct A { a: array<vec2<u32>> }\n"
    "struct I { @builtin(subgroup_id) s: u32, @builtin(local_invocation_id) l: vec3u }\n"
    "@group(0) @binding(0) var<storage, read_write> x: A;\n"
    "@compute @workgroup_size(size, (2)) fn main(i: I) { _ = arrayLength(&x.a); }",
};

static void make_kernel_files(const seeding *out) {
    for (int i = 0; i < COUNT_OF(rarities); i++)
        out->visit(span_of(rarities[i]), out->user);
    for (int i = 2 * OP_FIRST; i < 2 * OP_END; i++) {
        if (!starter_of(op_of(i / 2)))
            continue;
        text source = {0};
        assay_error error;
        ASSERT_OK(starter_write(op_of(i / 2), backend_for_ending(i % 2 ? ".cu" : ".wgsl")->language,
                                &source, &error),
                  &error);
        out->visit(span_of_text(&source), out->user);
        text_free(&source);
    }
    glob_t found;
    assert_int_equal(glob("examples/kernels/*.cu", 0, NULL, &found), 0);
    assert_int_equal(glob("examples/kernels/*.wgsl", GLOB_APPEND, NULL, &found), 0);
    assert_int_equal(glob("examples/kernels/*.metal", GLOB_APPEND, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!strstr(found.gl_pathv[i], "gemm.")) // whose lines are in another file
            seed_with_file(out, found.gl_pathv[i]);
    globfree(&found);
}

static assay_status plan_last_case(kernel_file *file, const char *path, point_list *list,
                                   kernel_case **last, assay_error *error) {
    TRY(kernel_file_open(file, path, error));
    TRY(kernel_file_points(file, NULL, 0, true, list, error));
    assay_device device = {.backend = file->backend,
                           .capabilities = cuda_capabilities(90, 132, 227 * KIB)};
    const kernel_host host = {&device, 32, 132};
    return kernel_case_new(file, &list->points[list->count - 1], &host, last, error);
}

static assay_status run_kernel_file(const char *folder, span input, assay_error *error) {
    const char *name = span_contains(input, "__global__")     ? "kernel.cu"
                       : span_contains(input, "metal_stdlib") ? "kernel.metal"
                                                              : "kernel.wgsl";
    test_path path = write_input(folder, name, input);
    kernel_file file;
    point_list list = {0};
    kernel_case *last = NULL;
    assay_status status = plan_last_case(&file, path.string, &list, &last, error);
    kernel_case_free(last);
    free(list.points);
    kernel_file_close(&file);
    return status;
}

const fuzz_target target_kernel_file = {"kernel_file", make_kernel_files, run_kernel_file};

// ---- Templates ----

static void make_templates(const seeding *out) {
    static const char *const seeds[] = {
        "{% for i in range(start=1, end=n, step_by=2) -%}\n {{ i * 2 % 3 - min(i, 1.5e0) }}\n"
        "{%- endfor %}{% include \"part\" %}",
        "{% set m = ceil_div(n, 2) / log2(4) %}{% if type == 'f16' and not (m >= 0x10) %}a\n"
        "{% elif absent or false %}b{% else %}{{ pow(2, m) + sqrt(max(-n, .5)) }}{% endif %}",
    };
    for (int i = 0; i < COUNT_OF(seeds); i++)
        out->visit(span_of(seeds[i]), out->user);
}

static assay_status run_template(const char *folder, span input, assay_error *error) {
    (void)folder;
    char *string = strndup(input.data, input.length);
    const embedded_file includes[] = {{"part", "{{ n }}\n"}, {"self", string}, {0}};
    const variable names[] = {{"n", value_integer(5)}, {"type", value_word("f16")}};
    template_source source = {"self", string, includes, .has_double_braces = input.length % 2};
    expansion out = {0};
    assay_status status = template_expand(&source, &(scope){names, COUNT_OF(names)}, &out, error);
    expansion_origin(&out, out.line_count);
    expansion_free(&out);
    free(string);
    return status;
}

const fuzz_target target_template = {"template", make_templates, run_template};
