// Up to 8 rows, and with `invariant`, the choice depends on w alone, which keeps a row's bits the
// same however many rows come with it.
#include "backends/cpu/cpu.h"
#include "backends/cpu/matmul/int8.h"
#include "backends/cpu/matmul/tiled.h"

enum { FINISHING_FUSIONS = FUSION_GATE | FUSION_RESIDUAL }; // which a block_finisher does

static void plan_tiles(const problem *problem, host_kernel *kernel, plan *plan) {
    dispatch *tiles = plan_host_kernel(plan, kernel, block_count(problem, TILED_BLOCK));
    tiles->shared_bytes = sizeof(tiled_workspace);
}

#ifdef SIMD_NAME
static const char *plan_int8(const problem *problem, host_kernel *round, host_kernel *kernel,
                             plan *plan) {
    if (!problem->views[MATMUL_W].packing)
        return "needs packed weights";
    plan->scratch_bytes =
        view_count(&problem->views[MATMUL_X]) / PANEL_STEP * (int64_t)sizeof(rounded_step);
    plan_host_kernel(plan, round, view_rows(&problem->views[MATMUL_X]));
    plan_host_kernel(plan, kernel, block_count(problem, int8_block(problem)))->shared_bytes =
        sizeof(int8_workspace);
    return NULL;
}

#ifdef __x86_64__
static const char *plan_int8_vnni(const problem *problem, const capabilities *device, plan *plan) {
    return device->dot_product ? plan_int8(problem, matmul_int8_round_wide, matmul_int8_vnni, plan)
                               : "needs AVX-512 VNNI";
}

static const char *plan_int8_avx512(const problem *problem, const capabilities *device,
                                    plan *plan) {
    return device->avx512 ? plan_int8(problem, matmul_int8_round_simd, matmul_int8_avx512, plan)
                          : cpu_refuse_without_avx512(device);
}
#else
static const char *plan_int8_dotprod(const problem *problem, const capabilities *device,
                                     plan *plan) {
    return device->dot_product
               ? plan_int8(problem, matmul_int8_round_simd, matmul_int8_dotprod, plan)
               : "needs the dot-product extension";
}
#endif

static const char *plan_int8_simd(const problem *problem, const capabilities *device, plan *plan) {
    return device->simd ? plan_int8(problem, matmul_int8_round_simd, matmul_int8_simd, plan)
                        : cpu_refuse_without_simd(device);
}

static const char *plan_packed_rows_simd(const problem *problem, const capabilities *device,
                                         plan *plan) {
    if (!device->simd)
        return cpu_refuse_without_simd(device);
    if (!problem->views[MATMUL_W].packing)
        return "needs packed weights";
    plan_host_kernel(plan, matmul_packed_rows_simd, block_count(problem, ROWS_BLOCK));
    return matmul_refuse_many_rows(problem);
}

// Tiles must first decode and transpose w, which takes as long as two or three passes over it. The
// shorter k is, the sooner that pays, since a pass ends by adding up each result's lanes.
static int64_t rows_before_tiles(const view *w) {
    int64_t k = w->shape[2];
    if (assay_type_block(w->type) > 1 || k < 128)
        return MATMUL_FEW_ROWS;
    return k < 512 ? 12 : k < 2048 || w->type == ASSAY_F32 ? 16 : ROWS_MOST_FLOAT;
}

static const char *plan_rows_simd(const problem *problem, const capabilities *device, plan *plan) {
    if (!device->simd)
        return cpu_refuse_without_simd(device);
    if (!weights_run_along_k(&problem->views[MATMUL_W]))
        return "needs w contiguous along k, not packed";
    int64_t rows = view_rows(&problem->views[MATMUL_X]);
    plan->scratch_bytes = rows * rows_padded_k(problem) * (int64_t)sizeof(float);
    plan_host_kernel(plan, matmul_rows_interleave_simd, rows);
    plan_host_kernel(plan, matmul_rows_simd, block_count(problem, ROWS_BLOCK));
    int64_t most = rows_before_tiles(&problem->views[MATMUL_W]);
    if (most == MATMUL_FEW_ROWS)
        return matmul_refuse_many_rows(problem);
    return problem->axes[MATMUL_M] <= most || problem->invariant
               ? NULL
               : "takes at most 12 to 24 rows, by the size of w's rows, unless invariant";
}

#ifdef __x86_64__
static const char *plan_tiled_avx512(const problem *problem, const capabilities *device,
                                     plan *plan) {
    if (!device->avx512)
        return cpu_refuse_without_avx512(device);
    plan_tiles(problem, matmul_tiled_avx512, plan);
    return problem->axes[MATMUL_N] > STRIP_COLUMNS / 2 ? NULL : "needs more than 32 columns";
}
#endif

static const char *plan_tiled_simd(const problem *problem, const capabilities *device, plan *plan) {
    plan_tiles(problem, matmul_tiled_simd, plan);
    return cpu_refuse_without_simd(device);
}
#endif

static const char *plan_columns(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    if (!weights_run_along_n(&problem->views[MATMUL_W]))
        return "needs w contiguous along n";
    plan_host_kernel(plan, matmul_columns, block_count(problem, COLUMNS_BLOCK));
    return matmul_refuse_many_rows(problem);
}

static const char *plan_tiled(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_tiles(problem, matmul_tiled, plan);
    return NULL;
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, matmul_plain, block_count(problem, PLAIN_BLOCK));
    return NULL;
}

enum {
    ORDER_INT8_BLOCKS = ORDER_LOCAL,
    ORDER_FOUR_SUMS_FMA,
    ORDER_EIGHT_LANES_FMA,
    ORDER_SEQUENTIAL_FMA,
};

const variant cpu_matmul_variants[] = {
#ifdef __x86_64__
    {
        .name = "int8_avx512_vnni",
        .summary = "int8_avx512, with four products in each lane at once",
        .order = ORDER_INT8_BLOCKS,
        .arithmetic = {.block_roundoff = 0.501 / 127},
        .plan = plan_int8_vnni,
        .fuses = FUSION_NORM | FINISHING_FUSIONS,
    },
    {
        .name = "int8_avx512",
        .summary = "int8_avx2, with a line of a panel in each vector",
        .order = ORDER_INT8_BLOCKS,
        .arithmetic = {.block_roundoff = 0.501 / 127},
        .plan = plan_int8_avx512,
        .fuses = FUSION_NORM | FINISHING_FUSIONS,
    },
#endif
#ifdef __aarch64__
    {
        .name = "int8_neon_dotprod",
        .summary = "int8_neon, with four products in each lane at once",
        .order = ORDER_INT8_BLOCKS,
        .arithmetic = {.block_roundoff = 0.501 / 127},
        .plan = plan_int8_dotprod,
        .fuses = FUSION_NORM | FINISHING_FUSIONS,
    },
#endif
#ifdef SIMD_NAME
    {
        .name = "int8_" SIMD_NAME,
        .summary = "any rows times packed weights, x rounded to int8",
        .order = ORDER_INT8_BLOCKS,
        .arithmetic = {.block_roundoff = 0.501 / 127},
        .plan = plan_int8_simd,
        .fuses = FUSION_NORM | FINISHING_FUSIONS,
    },
    {
        .name = "packed_rows_" SIMD_NAME,
        .summary = "up to 8 rows; streams packed weights once, in float32",
        .order = ORDER_FOUR_SUMS_FMA,
        .plan = plan_packed_rows_simd,
        .fuses = FINISHING_FUSIONS,
    },
    {
        .name = "rows_" SIMD_NAME,
        .summary = "up to 8 rows, or up to 24 with float weights; streams w[n,k] once",
        .order = ORDER_EIGHT_LANES_FMA,
        .plan = plan_rows_simd,
        .takes_scales = true,
        .fuses = FINISHING_FUSIONS,
    },
#endif
    {
        .name = "columns",
        .summary = "up to 8 rows; streams w[k,n] once",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_columns,
    },
#ifdef __x86_64__
    {
        .name = "tiled_avx512",
        .summary = "tiled_avx2, with tiles four times as wide",
        .order = ORDER_SEQUENTIAL_FMA,
        .plan = plan_tiled_avx512,
        .takes_scales = true,
        .fuses = FINISHING_FUSIONS,
    },
#endif
#ifdef SIMD_NAME
    {
        .name = "tiled_" SIMD_NAME,
        .summary = "blocks decoded into the cache, tiles of fused multiply-adds",
        .order = ORDER_SEQUENTIAL_FMA,
        .plan = plan_tiled_simd,
        .takes_scales = true,
        .fuses = FINISHING_FUSIONS,
    },
#endif
    {
        .name = "tiled",
        .summary = "blocks decoded into the cache, tiles in portable vectors",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_tiled,
        .takes_scales = true,
        .fuses = FINISHING_FUSIONS,
    },
    {
        .name = "plain",
        .summary = "one running sum for each result",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_plain,
        .takes_scales = true,
    },
    {0},
};
