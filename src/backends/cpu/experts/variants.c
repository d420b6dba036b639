// Each variant is named for the matmul kernels that it uses. The choice never depends on the
// routes.
#include "backends/cpu/cpu.h"
#include "backends/cpu/experts/experts.h"
#include "backends/cpu/matmul/int8.h"
#include "backends/cpu/matmul/tiled.h"

static void plan_product(const problem *problem, int weights, const product_kernels *kernels,
                         plan *plan) {
    bool is_first = weights == EXPERTS_W;
    int64_t places = experts_routes(problem);
    if (kernels->prepare && !(is_first && kernels->rounds)) // which gathering does
        plan_host_kernel(plan, is_first ? experts_prepare_x : experts_prepare_hidden, places)
            ->context = kernels;
    int64_t pieces = ceil_div(problem->views[weights].shape[1], EXPERTS_PIECE);
    dispatch *products = plan_host_kernel(
        plan, is_first ? experts_multiply_x : experts_multiply_hidden, places * pieces);
    products->context = kernels;
    products->shared_bytes = kernels->workspace_bytes;
}

static const char *plan_stages(const problem *problem, const product_kernels *for_w,
                               const product_kernels *for_down, plan *plan) {
    int64_t rows = problem->axes[EXPERTS_ROWS];
    plan->scratch_bytes = experts_scratch_at(problem, NULL).bytes;
    plan_host_kernel(plan, experts_choose, rows);
    plan_host_kernel(plan, experts_sort, 1);
    plan_host_kernel(plan, experts_gather, rows)->context = for_w;
    plan_product(problem, EXPERTS_W, for_w, plan);
    plan_product(problem, EXPERTS_DOWN, for_down, plan);
    plan_host_kernel(plan, experts_mix, rows);
    return NULL;
}

static block_shape tiled_block(const problem *product) {
    (void)product;
    return TILED_BLOCK;
}

#define TILED_KERNELS(kernel)                                                                      \
    { .multiply = (kernel), .shape = tiled_block, .workspace_bytes = sizeof(tiled_workspace) }

#ifdef SIMD_NAME
#define INT8_KERNELS(round, kernel)                                                                \
    {                                                                                              \
        .prepare = (round), .multiply = (kernel), .shape = int8_block,                             \
        .workspace_bytes = sizeof(int8_workspace), .rounds = true                                  \
    }

static const char *plan_int8(const problem *problem, const product_kernels *kernels, plan *plan) {
    if (!problem->views[EXPERTS_W].packing || !problem->views[EXPERTS_DOWN].packing)
        return "needs packed weights";
    return plan_stages(problem, kernels, kernels, plan);
}

#ifdef __x86_64__
static const char *plan_int8_vnni(const problem *problem, const capabilities *device, plan *plan) {
    static const product_kernels kernels = INT8_KERNELS(matmul_int8_round_wide, matmul_int8_vnni);
    return device->dot_product ? plan_int8(problem, &kernels, plan) : "needs AVX-512 VNNI";
}

static const char *plan_int8_avx512(const problem *problem, const capabilities *device,
                                    plan *plan) {
    static const product_kernels kernels = INT8_KERNELS(matmul_int8_round_simd, matmul_int8_avx512);
    return device->avx512 ? plan_int8(problem, &kernels, plan) : cpu_refuse_without_avx512(device);
}

static const char *plan_tiled_avx512(const problem *problem, const capabilities *device,
                                     plan *plan) {
    static const product_kernels kernels = TILED_KERNELS(matmul_tiled_avx512);
    plan_stages(problem, &kernels, &kernels, plan);
    return cpu_refuse_without_avx512(device);
}
#else
static const char *plan_int8_dotprod(const problem *problem, const capabilities *device,
                                     plan *plan) {
    static const product_kernels kernels =
        INT8_KERNELS(matmul_int8_round_simd, matmul_int8_dotprod);
    return device->dot_product ? plan_int8(problem, &kernels, plan)
                               : "needs the dot-product extension";
}
#endif

static const char *plan_int8_simd(const problem *problem, const capabilities *device, plan *plan) {
    static const product_kernels kernels = INT8_KERNELS(matmul_int8_round_simd, matmul_int8_simd);
    return device->simd ? plan_int8(problem, &kernels, plan) : cpu_refuse_without_simd(device);
}

static block_shape rows_block(const problem *product) {
    (void)product;
    return ROWS_BLOCK;
}

// NULL if there are none.
static const product_kernels *kernels_for_few_rows(const view *weights) {
    static const product_kernels packed = {.multiply = matmul_packed_rows_simd,
                                           .shape = rows_block};
    static const product_kernels along_k = {
        .prepare = matmul_rows_interleave_simd, .multiply = matmul_rows_simd, .shape = rows_block};
    return weights->packing ? &packed : weights_run_along_k(weights) ? &along_k : NULL;
}

static const char *plan_rows_simd(const problem *problem, const capabilities *device, plan *plan) {
    const product_kernels *for_w = kernels_for_few_rows(&problem->views[EXPERTS_W]);
    const product_kernels *for_down = kernels_for_few_rows(&problem->views[EXPERTS_DOWN]);
    if (!for_w || !for_down)
        return "needs weights that are packed, or contiguous along their rows";
    if (experts_routes(problem) > MATMUL_FEW_ROWS * problem->axes[EXPERTS_COUNT] &&
        !problem->invariant)
        return "takes an average of at most 8 rows for each expert, unless invariant";
    plan_stages(problem, for_w, for_down, plan);
    return cpu_refuse_without_simd(device);
}

static const char *plan_tiled_simd(const problem *problem, const capabilities *device, plan *plan) {
    static const product_kernels kernels = TILED_KERNELS(matmul_tiled_simd);
    plan_stages(problem, &kernels, &kernels, plan);
    return cpu_refuse_without_simd(device);
}
#endif

// These tiles sum in the plain kernel's order, and they can gate.
static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    static const product_kernels kernels = TILED_KERNELS(matmul_tiled);
    return plan_stages(problem, &kernels, &kernels, plan);
}

enum { ORDER_INT8_BLOCKS = ORDER_LOCAL, ORDER_LANES_FMA, ORDER_SEQUENTIAL_FMA };

#define INT8_VARIANT(name_, plan_)                                                                 \
    {                                                                                              \
        .name = (name_), .summary = "rows sorted by expert, and matmul's " name_,                  \
        .order = ORDER_INT8_BLOCKS, .arithmetic = {.block_roundoff = 0.501 / 127}, .plan = (plan_) \
    }

const variant cpu_experts_variants[] = {
#ifdef __x86_64__
    INT8_VARIANT("int8_avx512_vnni", plan_int8_vnni),
    INT8_VARIANT("int8_avx512", plan_int8_avx512),
#endif
#ifdef __aarch64__
    INT8_VARIANT("int8_neon_dotprod", plan_int8_dotprod),
#endif
#ifdef SIMD_NAME
    INT8_VARIANT("int8_" SIMD_NAME, plan_int8_simd),
    {
        .name = "rows_" SIMD_NAME,
        .summary = "a few rows for each expert; streams its weights once, in float32",
        .order = ORDER_LANES_FMA,
        .plan = plan_rows_simd,
    },
#endif
#ifdef __x86_64__
    {
        .name = "tiled_avx512",
        .summary = "rows sorted by expert, and matmul's tiled_avx512",
        .order = ORDER_SEQUENTIAL_FMA,
        .plan = plan_tiled_avx512,
    },
#endif
#ifdef SIMD_NAME
    {
        .name = "tiled_" SIMD_NAME,
        .summary = "rows sorted by expert, and matmul's tiled_" SIMD_NAME,
        .order = ORDER_SEQUENTIAL_FMA,
        .plan = plan_tiled_simd,
    },
#endif
    {
        .name = "plain",
        .summary = "rows sorted by expert, and one running sum for each result",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_plain,
    },
    {0},
};
