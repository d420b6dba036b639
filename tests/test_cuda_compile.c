// Compiles, with no GPU, the CUDA kernels of the quick and benchmark cases, for the oldest
// architecture and for Hopper. Most differ little, so it takes each kernel on both, and every
// value of each of its defines on one. With ASSAY_COMPILE_ALL set, it takes all the kernels of all
// the cases.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/cuda.h"
#include "base/hash.h"
#include "base/machine.h"
#include "base/sizes.h"
#include "base/team.h"
#include "check/case.h"
#include "runtime/cache.h"
#include "support/testing.h"

enum { MOST_KERNELS = 4096, MOST_SETTINGS = 8192 };

typedef struct kernel_set {
    capabilities device;
    cuda_compiler compiler;
    char cache_directory[PATH_MAX];
    int count;
    text sources[MOST_KERNELS];
    assay_error errors[MOST_KERNELS];
} kernel_set;

// A setting is a hash of a kernel and some of its defines. Both architectures' tests share them.
static bool add_if_new(uint64_t setting) {
    static uint64_t settings[MOST_SETTINGS];
    static int count;
    for (int i = 0; i < count; i++)
        if (settings[i] == setting)
            return false;
    REQUIRE(count < MOST_SETTINGS, "too many settings");
    settings[count++] = setting;
    return true;
}

static bool has_new_setting(const dispatch *kernel, int architecture) {
    uint64_t anywhere = hash_string(hash_string(HASH_START, kernel->source), kernel->entry);
    bool any_new = add_if_new(hash_bytes(anywhere, &architecture, sizeof architecture));
    for (const define *next = kernel->defines; next < kernel->defines + kernel->define_count;
         next++)
        any_new |= add_if_new(hash_string(hash_string(anywhere, next->name), next->value));
    return any_new;
}

static void add_kernels(kernel_set *self, const plan *plan) {
    for (int i = 0; i < plan->dispatch_count; i++) {
        if (!has_new_setting(&plan->dispatches[i], self->device.architecture) &&
            !getenv("ASSAY_COMPILE_ALL"))
            continue;
        text source = {0};
        cuda_assemble(&plan->dispatches[i], &source);
        char declaration[96];
        snprintf(declaration, sizeof declaration, " %s(", plan->dispatches[i].entry);
        REQUIRE(strstr(text_string(&source), declaration), "%s is not in its file", declaration);
        bool known = false;
        for (int j = 0; j < self->count && !known; j++)
            known = strcmp(self->sources[j].data, source.data) == 0;
        REQUIRE(self->count < MOST_KERNELS, "too many kernels");
        if (known)
            text_free(&source);
        else
            self->sources[self->count++] = source;
    }
}

// Returns how many of the cases the variant takes.
static int add_variant(kernel_set *self, const variant *variant, const case_list *cases) {
    int accepted = 0;
    for (int i = 0; i < cases->count; i++) {
        assay_error error;
        case_layout layout;
        ASSERT_OK(case_lay_out(&cases->cases[i], self->device.packing, &layout, &error), &error);
        layout.problem.math = ASSAY_MATH_FAST;
        plan plan;
        if (!variant_plan(variant, &layout.problem, &self->device, &plan)) {
            add_kernels(self, &plan);
            accepted++;
        }
    }
    return accepted;
}

static void add_op(kernel_set *self, const op *op) {
    assay_error error;
    case_list quick = {0}, others = {0};
    ASSERT_OK(case_list_add_lines(&quick, op, op->quick_cases, &error), &error);
    ASSERT_OK(case_list_add_lines(&others, op, op->bench_cases, &error), &error);
    if (getenv("ASSAY_COMPILE_ALL"))
        ASSERT_OK(case_list_add_lines(&others, op, op->check_cases, &error), &error);
    const variant *list = backend_variants(&cuda_backend, op);
    FOR_EACH (i, list) {
        REQUIRE(add_variant(self, &list[i], &quick) > 0 || self->device.architecture < 90,
                "no quick case reaches %s/%s", op->name, list[i].name);
        add_variant(self, &list[i], &others);
    }
    case_list_free(&quick);
    case_list_free(&others);
}

static void add_probes(kernel_set *self) {
    static const op probe = {.operands = {{"source"}, {"target"}}};
    const view memory = {.rank = 1, .type = ASSAY_F16, .shape = {64}, .strides = {1}, .bytes = 128};
    for (int kind = 0; kind < PROBE_COUNT; kind++) {
        if (kind == PROBE_INT8_RATE)
            continue; // no kernel multiplies integers
        plan plan;
        problem problem = {.op = &probe, .views = {memory, memory}};
        assert_null(variant_plan(&cuda_backend.probes[kind], &problem, &self->device, &plan));
        add_kernels(self, &plan);
    }
}

static void compile_some(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    kernel_set *self = context;
    for (int64_t i = begin; i < end; i++) {
        cubin code;
        if (cuda_compile(&self->compiler, self->sources[i].data, self->device.architecture,
                         self->cache_directory, &code, &self->errors[i]) == ASSAY_OK)
            free(code.data);
    }
}

static void compile_everything(capabilities device) {
    assay_error error;
    kernel_set *self = calloc(1, sizeof *self);
    REQUIRE(self, "out of memory");
    self->device = device;
    cache_locate(NULL, self->cache_directory, sizeof self->cache_directory);
    ASSERT_OK(cuda_compiler_load(&self->compiler, 13, &error), &error);
    add_probes(self);
    for (int kind = OP_FIRST; kind < OP_END; kind++)
        add_op(self, op_of(kind));

    team *team;
    ASSERT_OK(team_new(machine_threads(), &team, &error), &error);
    team_for(team, self->count, compile_some, self);
    team_free(team);
    print_message("%d kernels for sm_%d\n", self->count, device.architecture);
    for (int i = 0; i < self->count; i++) {
        REQUIRE(self->errors[i].status == ASSAY_OK, "%s", self->errors[i].message);
        text_free(&self->sources[i]);
    }
    free(self);
}

TEST(every_variant_compiles_for_sm_90a) {
    compile_everything(cuda_capabilities(90, 132, 227 * KIB)); // an H100
}

TEST(every_variant_compiles_for_sm_80) {
    compile_everything(cuda_capabilities(80, 108, 163 * KIB)); // an A100
}

TEST(a_compiler_error_names_the_line) {
    assay_error error;
    cuda_compiler compiler;
    ASSERT_OK(cuda_compiler_load(&compiler, 13, &error), &error);
    ASSERT_FAILS(
        cuda_compile(&compiler, "#line 7 \"mine.cu\"\nint x = y;\n", 80, "", &(cubin){0}, &error),
        &error, ASSAY_ERROR_COMPILE, "mine.cu(7)");
}

int main(int argc, char **argv) {
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_variant_compiles_for_sm_90a),
        cmocka_unit_test(every_variant_compiles_for_sm_80),
        cmocka_unit_test(a_compiler_error_names_the_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
