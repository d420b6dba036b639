// Compiles, with no GPU, the CUDA kernels of the quick and benchmark cases, for the oldest
// architecture and for Hopper. Most differ little, so it takes each kernel on both, and every
// value of each of its defines on one. With ASSAY_COMPILE_ALL set, it takes all the kernels of all
// the cases. With --gpus 90 120 it takes those generations of GPU instead.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <elf.h>
#endif

#include "backends/cuda/cuda.h"
#include "base/hash.h"
#include "base/machine.h"
#include "base/sizes.h"
#include "base/team.h"
#include "harness/check/case.h"
#include "runtime/cache.h"
#include "support/cuda_gpus.h"
#include "support/testing.h"

enum { MOST_KERNELS = 4096, MOST_SETTINGS = 16384 };

typedef struct kernel_set {
    capabilities device;
    cuda_compiler compiler;
    char cache_directory[PATH_MAX];
    int count;
    text sources[MOST_KERNELS];
    int dynamic_bytes[MOST_KERNELS]; // the most shared memory that a plan gives each
    assay_error errors[MOST_KERNELS];
} kernel_set;

// A setting is a hash of a kernel and some of its defines. The architectures' tests share them.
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
    uint64_t here = hash_bytes(anywhere, &architecture, sizeof architecture);
    bool any_new = add_if_new(here);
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
        int at = 0;
        while (at < self->count && strcmp(self->sources[at].data, source.data) != 0)
            at++;
        REQUIRE(self->count < MOST_KERNELS, "too many kernels");
        if (at < self->count)
            text_free(&source);
        else
            self->sources[self->count++] = source;
        self->dynamic_bytes[at] =
            (int)max_i64(self->dynamic_bytes[at], plan->dispatches[i].shared_bytes);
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
        REQUIRE(add_variant(self, &list[i], &quick) > 0 || self->device.architecture != 90,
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

// The shared memory that a kernel declares, which a plan cannot see. From sm_90 on, its section
// also counts the driver's own 1 KiB.
static int declared_shared_bytes(const cubin *code, int architecture) {
#ifdef __linux__
    const char *file = code->data;
    const Elf64_Ehdr *header = code->data;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(file + header->e_shoff);
    for (int i = 0; i < header->e_shnum; i++) {
        const char *name = file + sections[header->e_shstrndx].sh_offset + sections[i].sh_name;
        if (strstr(name, ".nv.shared.") == name && !strstr(name, "reserved"))
            return (int)sections[i].sh_size - (architecture >= 90 ? 1024 : 0);
    }
#endif
    return 0;
}

static void compile_some(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    kernel_set *self = context;
    int architecture = self->device.architecture;
    for (int64_t i = begin; i < end; i++) {
        cubin code;
        if (cuda_compile(&self->compiler, self->sources[i].data, architecture,
                         self->cache_directory, &code, &self->errors[i]) != ASSAY_OK)
            continue;
        int bytes = declared_shared_bytes(&code, architecture) + self->dynamic_bytes[i];
        if (bytes > self->device.shared_bytes)
            error_set(&self->errors[i], ASSAY_ERROR_COMPILE, "%d bytes of shared memory for %.400s",
                      bytes, self->sources[i].data);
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
    compile_everything(cuda_gpu(90));
}

TEST(every_variant_compiles_for_sm_80) {
    compile_everything(cuda_gpu(80));
}

// The assembler makes each wgmma wait for the last if it cannot keep the sums where they are. A
// product then takes a third longer, and only a line in the log says so.
TEST(tiles_of_products_keep_their_wgmmas_in_flight) {
    static const char *const lines[] = {
        "m=512 n=4096 k=4096 w=f16 math=fast",
        "m=512 n=4096 k=4096 x=bf16 w=bf16,q8_0 math=fast",
        "m=64 n=4096 k=14336 x=bf16 w=bf16 residual=f32",
        "m=4096 n=4096 k=4096 x=bf16 w=bf16",
        "m=4096 n=4096 k=4096 x=f8_e4m3 w=f8_e4m3 out=bf16 math=fast",
        "m=698 n=18944 k=3584 x=f8_e4m3 w=f8_e4m3 w_scales=row math=fast", // three warpgroups
        NULL};
    static const char *const options[] = {"--gpu-architecture=sm_90a", "--std=c++17",
                                          "--fmad=false", "--device-as-default-execution-space"};
    const capabilities device = cuda_gpu(90);
    const op *matmul = op_of(ASSAY_OP_MATMUL);
    assay_error error;
    cuda_compiler compiler;
    case_list cases = {0};
    ASSERT_OK(cuda_compiler_load(&compiler, 13, &error), &error);
    ASSERT_OK(case_list_add_lines(&cases, matmul, lines, &error), &error);
    for (int i = 0; i < cases.count; i++) {
        case_layout layout;
        plan plan;
        ASSERT_OK(case_lay_out(&cases.cases[i], device.packing, &layout, &error), &error);
        variant_choose(backend_variants(&cuda_backend, matmul), &layout.problem, &device, &plan);
        const dispatch *product = &plan.dispatches[plan.dispatch_count - 1];
        assert_non_null(strstr(product->entry, "warpgroup"));
        text source = {0}, log = {0};
        cuda_assemble(product, &source);
        nvrtc_program *program;
        cubin code;
        assert_int_equal(compiler.create(&program, source.data, "kernel.cu", 0, NULL, NULL), 0);
        ASSERT_OK(cuda_build(&compiler, program, options, COUNT_OF(options), &code, &log, &error),
                  &error);
        REQUIRE(!strstr(text_string(&log), "GMMA") && !strstr(text_string(&log), "wgmma"),
                "case %d: %s", i, text_string(&log));
        compiler.destroy(&program);
        free(code.data);
        text_free(&source);
        text_free(&log);
    }
    case_list_free(&cases);
}

static char **named_gpus;

// The first gets every value of each define.
TEST(every_variant_compiles_for_the_named_gpus) {
    for (char **name = named_gpus; *name; name++) {
        capabilities device = cuda_gpu((int)strtol(*name, NULL, 10));
        REQUIRE(device.architecture == strtol(*name, NULL, 10), "no GPU is described as %s", *name);
        compile_everything(device);
    }
}

enum { FUTURE_GPU = 990 };

TEST(a_gpu_that_is_newer_than_the_compiler_gets_ptx) {
    assay_error error;
    cuda_compiler compiler;
    ASSERT_OK(cuda_compiler_choose(&compiler, 13990, FUTURE_GPU, &error), &error);
    assert_string_equal(cuda_target_for(&compiler, 89).name, "sm_89");
    assert_string_equal(cuda_target_for(&compiler, 90).name, "sm_90a");
    assert_string_equal(cuda_target_for(&compiler, 91).name, "compute_90");
    cubin code;
    ASSERT_OK(cuda_compile(&compiler, "extern \"C\" __global__ void mine() {}", FUTURE_GPU, "",
                           &code, &error),
              &error);
    assert_int_equal(strlen(code.data) + 1, code.bytes);
    assert_non_null(strstr(code.data, ".entry mine"));
    free(code.data);
}

TEST(a_driver_is_never_given_ptx_that_is_newer_than_itself) {
    assay_error error;
    cuda_compiler compiler;
    ASSERT_OK(cuda_compiler_load(&compiler, 13, &error), &error);
    int older = 1000 * compiler.major + 10 * compiler.minor - 10;
    if (cuda_compiler_choose(&compiler, older, FUTURE_GPU, &error) == ASSAY_OK) // there is another
        assert_true(1000 * compiler.major + 10 * compiler.minor <= older);
    else
        assert_non_null(strstr(error.message, "run assay-setup"));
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
    named_gpus = argc > 2 && strcmp(argv[1], "--gpus") == 0 ? argv + 2 : NULL;
    if (named_gpus)
        cmocka_set_skip_filter("*_for_sm_*");
    else if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    else
        cmocka_set_skip_filter("*_named_gpus");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_variant_compiles_for_sm_90a),
        cmocka_unit_test(every_variant_compiles_for_sm_80),
        cmocka_unit_test(tiles_of_products_keep_their_wgmmas_in_flight),
        cmocka_unit_test(every_variant_compiles_for_the_named_gpus),
        cmocka_unit_test(a_gpu_that_is_newer_than_the_compiler_gets_ptx),
        cmocka_unit_test(a_driver_is_never_given_ptx_that_is_newer_than_itself),
        cmocka_unit_test(a_compiler_error_names_the_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
