#include "backends/cpu/cpu.h"
#include "backends/cpu/delta_net/delta_net.h"
#include "ops/rows.h"

enum { ORDER_FMA = ORDER_LOCAL, ORDER_PORTABLE };

// ---- causal_conv ----

static int64_t count_pieces(const problem *problem) {
    return problem->axes[RECURRENT_SEQUENCES] * ceil_div(problem->axes[CONV_CHANNELS], CONV_PIECE);
}

#ifdef __x86_64__
static const char *plan_conv_avx512(const problem *problem, const capabilities *device,
                                    plan *plan) {
    plan_host_kernel(plan, conv_avx512, count_pieces(problem));
    return cpu_refuse_without_avx512(device);
}
#endif

#ifdef SIMD_NAME
static const char *plan_conv_simd(const problem *problem, const capabilities *device, plan *plan) {
    plan_host_kernel(plan, conv_simd, count_pieces(problem));
    return cpu_refuse_without_simd(device);
}
#endif

static const char *plan_conv_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, conv_plain, count_pieces(problem));
    return NULL;
}

const variant cpu_causal_conv_variants[] = {
#ifdef __x86_64__
    {
        .name = "avx512",
        .summary = "a thread for each 256 channels, 16 values at a time",
        .order = ORDER_FMA,
        .plan = plan_conv_avx512,
    },
#endif
#ifdef SIMD_NAME
    {
        .name = SIMD_NAME,
        .summary = "a thread for each 256 channels, eight values at a time",
        .order = ORDER_FMA,
        .plan = plan_conv_simd,
    },
#endif
    {
        .name = "plain",
        .summary = "a thread for each 256 channels",
        .order = ORDER_PORTABLE,
        .plan = plan_conv_plain,
    },
    {0},
};

// ---- gated_norm ----

#ifdef SIMD_NAME
static const char *plan_norm_simd(const problem *problem, const capabilities *device, plan *plan) {
    plan_host_kernel(plan, gated_norm_simd, rows_count(problem));
    return cpu_refuse_without_simd(device);
}
#endif

static const char *plan_norm_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    plan_host_kernel(plan, gated_norm_plain, rows_count(problem));
    return NULL;
}

const variant cpu_gated_norm_variants[] = {
#ifdef SIMD_NAME
    {
        .name = SIMD_NAME,
        .summary = "a thread for each row, eight values at a time",
        .order = ORDER_FMA,
        .plan = plan_norm_simd,
    },
#endif
    {
        .name = "plain",
        .summary = "a thread for each row",
        .order = ORDER_PORTABLE,
        .plan = plan_norm_plain,
    },
    {0},
};

// ---- delta_net ----

static int64_t count_slices(const problem *problem) {
    const int64_t *axes = problem->axes;
    return axes[RECURRENT_SEQUENCES] * axes[DELTA_HEADS] * ceil_div(axes[DELTA_VALUE_DIM], SLICE);
}

#ifdef __x86_64__
static const char *plan_steps_avx512(const problem *problem, const capabilities *device,
                                     plan *plan) {
    plan_host_kernel(plan, delta_avx512, count_slices(problem));
    return cpu_refuse_without_avx512(device);
}
#endif

#ifdef SIMD_NAME
static const char *plan_steps_simd(const problem *problem, const capabilities *device, plan *plan) {
    plan_host_kernel(plan, delta_simd, count_slices(problem));
    return cpu_refuse_without_simd(device);
}
#endif

static const char *plan_steps_plain(const problem *problem, const capabilities *device,
                                    plan *plan) {
    (void)device;
    plan_host_kernel(plan, delta_plain, count_slices(problem));
    return NULL;
}

const variant cpu_delta_net_variants[] = {
#ifdef __x86_64__
    {
        .name = "avx512",
        .summary = "row by row, on 64 columns of a state, 16 values at a time",
        .order = ORDER_FMA,
        .plan = plan_steps_avx512,
    },
#endif
#ifdef SIMD_NAME
    {
        .name = SIMD_NAME,
        .summary = "row by row, on 64 columns of a state, eight values at a time",
        .order = ORDER_FMA,
        .plan = plan_steps_simd,
    },
#endif
    {
        .name = "plain",
        .summary = "row by row, on 64 columns of a state",
        .order = ORDER_PORTABLE,
        .plan = plan_steps_plain,
    },
    {0},
};
