// Plans random products and attention for each generation of GPU, with none present, and holds each
// plan to what a launch allows and each choice to the promise of the same bits.
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/cuda.h"
#include "base/hash.h"
#include "base/sizes.h"
#include "harness/check/case.h"
#include "support/cuda_gpus.h"
#include "support/testing.h"

enum { DRAWS = 6000 };

// Each draw takes one value of every setting, or leaves it out where that value is "-".
typedef struct choices {
    const char *name, *values;
} choices;

#define SIZES "1,2,8,9,16,33,64,72,129,200,256,520,1024,1400,2048,3000,4096,14336,70000"
#define LAYOUTS "-,-,-,-,transposed,padded,unaligned"

static const choices products[] = {
    {"m", SIZES},
    {"n", SIZES},
    {"k", SIZES},
    {"batch", "1,1,1,3,300"},
    {"x", "f32,f16,bf16,bf16"},
    {"w", "f32,f16,bf16,bf16,bf16,q4_0,q8_0,wq8,q5_1,q4_k,q6_k"},
    {"out", "f32,bf16"},
    {"x.layout", LAYOUTS},
    {"w.layout", LAYOUTS},
    {"out.layout", LAYOUTS},
    {"x.batch", "-,-,1"},
    {"w.batch", "-,1"},
    {"bias", "-,f32"},
    {"softcap", "-,-,30"},
    {"norm_weight", "-,-,f32"},
    {"gate", "-,-,-,silu"},
    {"residual", "-,-,-,f32"},
    {"math", "exact,fast,fast"},
    {"invariant", "0,0,1"},
    {0},
};

static const choices attentions[] = {
    {"rows", SIZES},
    {"ctx", "70,1024,1025,4096,70000,131072"},
    {"batch", "1,1,3,300"},
    {"heads", "1,6,24,128"},
    {"kv_heads", "1,2,8"},
    {"head_dim", "16,40,64,64,96,128,128,192,256,256,512"},
    {"q", "f32,f16,bf16"},
    {"kv", "f32,f16,f16,bf16"},
    {"q.layout", LAYOUTS},
    {"out.layout", LAYOUTS},
    {"new", "-,-,f32,f16"},
    {"mask", "-,-,i32"},
    {"window", "-,-,1,100,4096"},
    {"softcap", "-,-,30"},
    {"causal", "0,1"},
    {"math", "exact,fast,fast"},
    {"invariant", "0,0,1"},
    {0},
};

static test_case draw_case(const op *op, const choices *settings, uint64_t seed) {
    test_case drawn = case_default(op);
    FOR_EACH (i, settings) {
        const char *starts[32] = {settings[i].values};
        uint64_t count = 1;
        for (const char *comma; (comma = strchr(starts[count - 1], ','));)
            starts[count++] = comma + 1;
        const char *start = starts[random_at(seed, (uint64_t)i) % count];
        char value[16] = "";
        memcpy(value, start, strcspn(start, ","));
        assay_error error;
        if (strcmp(value, "-") != 0)
            ASSERT_OK(case_set(&drawn, settings[i].name, value, &error), &error);
    }
    return drawn;
}

static int defined(const dispatch *kernel, const char *name, int otherwise) {
    for (int i = 0; i < kernel->define_count; i++)
        if (strcmp(kernel->defines[i].name, name) == 0)
            return (int)strtol(kernel->defines[i].value, NULL, 10);
    return otherwise;
}

static const char *fault_of_tile_map(const view *operand, argument map) {
    int inner = operand->rank - 1 - map.transposed;
    for (int axis = 0; axis < operand->rank; axis++)
        if (axis == inner
                ? !view_is_contiguous(operand, axis)
                : operand->strides[axis] * format_of(operand->type)->block_bytes % 16 != 0)
            return "has strides that a tile map cannot";
    if (operand->address % 16)
        return "has a tile map that does not start on 16 bytes";
    return map.box_lines < 1 || map.box_lines > 256 ? "has a box that cannot be copied" : NULL;
}

static const char *fault_of(const dispatch *kernel, const plan *plan, const problem *problem) {
    if (kernel->groups < 1 || kernel->threads < 1 || kernel->threads > 1024)
        return "cannot be launched";
    if (defined(kernel, "STAGES", 2) < 2)
        return "has no room for a ring";
    const char *fault = NULL;
    for (int i = 0; i < kernel->argument_count && !fault; i++) {
        argument next = kernel->arguments[i];
        if (next.kind == ARGUMENT_I32 && next.integer != (int32_t)next.integer)
            return "has an argument that does not fit";
        if (next.kind != ARGUMENT_TILE_MAP)
            continue;
        int cluster = defined(kernel, "CLUSTER_A", 1) * defined(kernel, "CLUSTER_B", 1) *
                      defined(kernel, "SPLIT", 1);
        if (cluster > LARGEST_CLUSTER || kernel->groups % cluster)
            return "has clusters that cannot be launched";
        fault = fault_of_tile_map(next.integer == SCRATCH_OPERAND ? &plan->scratch_tensor
                                                                  : &problem->views[next.integer],
                                  next);
    }
    return fault;
}

_Noreturn static void fail_case(const test_case *drawn, const capabilities *device,
                                const char *subject, const char *fault) {
    text settings = {0};
    case_describe(drawn, &settings);
    FAIL_TEST("sm_%d, %s: %s %s", device->architecture, text_string(&settings), subject, fault);
}

// What must not change with the rows of an invariant call, beyond its variant's order.
typedef struct arrangement {
    unsigned lowered;
    int groups, shares; // of k, as in sum_order.cuh
} arrangement;

static arrangement arrangement_of(const plan *plan) {
    arrangement result = {.lowered = plan->lowered};
    for (int i = 0; i < plan->dispatch_count; i++) {
        const dispatch *kernel = &plan->dispatches[i];
        int own = defined(kernel, "OWN_SHARES", 0), split = defined(kernel, "SPLIT", 1);
        if (own > 0) { // one block adds its shares in the order in which blocks add theirs
            result.groups = split > 1 ? split : own;
            result.shares = split * own;
        }
    }
    return result;
}

// Returns the variant that the library chooses, or NULL if the case is invalid or too large.
static const variant *plan_case(const test_case *drawn, const capabilities *device,
                                arrangement *arranged) {
    case_layout layout;
    if (case_lay_out(drawn, device->packing, &layout, NULL) != ASSAY_OK)
        return NULL;
    FOR_EACH (i, drawn->op->operands)
        if (layout.problem.views[i].bytes > 16 * GIB)
            return NULL;
    const variant *list = backend_variants(&cuda_backend, drawn->op);
    plan plan;
    FOR_EACH (i, list) {
        if (variant_plan(&list[i], &layout.problem, device, &plan))
            continue;
        for (int j = 0; j < plan.dispatch_count; j++) {
            const char *fault = fault_of(&plan.dispatches[j], &plan, &layout.problem);
            if (fault)
                fail_case(drawn, device, list[i].name, fault);
        }
    }
    const variant *chosen = variant_choose(list, &layout.problem, device, &plan);
    if (!chosen)
        fail_case(drawn, device, "every variant", "refuses");
    *arranged = arrangement_of(&plan);
    return chosen;
}

// Less shared memory may change a variant's tiles, but never cost it the call.
static void refuse_fall(const test_case *drawn, const capabilities *device, const variant *chosen) {
    capabilities roomy = *device;
    roomy.shared_bytes = 227 * KIB;
    const variant *wanted = plan_case(drawn, &roomy, &(arrangement){0});
    if (wanted != chosen)
        fail_case(drawn, device, wanted->name, "needs too much shared memory");
}

// The first of the settings is the rows.
static void plan_cases(const op *op, const choices *settings) {
    int compared = 0;
    for (uint64_t seed = 0; seed < DRAWS; seed++) {
        const capabilities gpu = cuda_gpu(cuda_architectures[seed % CUDA_GPU_COUNT]),
                           *device = &gpu;
        test_case many = draw_case(op, settings, random_at(1, seed)), one = many;
        arrangement among, apart;
        const variant *chosen = plan_case(&many, device, &among);
        if (chosen)
            refuse_fall(&many, device, chosen);
        if (!chosen || !many.invariant)
            continue;
        assay_error error;
        ASSERT_OK(case_set(&one, settings[0].name, "1", &error), &error);
        const variant *alone = plan_case(&one, device, &apart);
        if (alone && (alone->order != chosen->order || among.lowered != apart.lowered ||
                      among.groups != apart.groups || among.shares != apart.shares))
            fail_case(&many, device, alone->name, "takes one row, in another order");
        compared += alone != NULL;
    }
    REQUIRE(compared > DRAWS / 20, "only %d cases were valid and invariant", compared);
}

TEST(products_have_valid_plans) {
    plan_cases(op_of(ASSAY_OP_MATMUL), products);
}

// Clusters that did not all fit at once would double the time, and a patch that neither kernel took
// would not be written.
static void check_follower(const test_case *drawn, const capabilities *device, const plan *plan) {
    const dispatch *follower = &plan->dispatches[plan->dispatch_count - 1], *leader = follower - 1;
    int64_t blocks = defined(leader, "PATCH_A", 0) * defined(leader, "PATCH_B", 0);
    int last = leader->argument_count - 1 - (defined(leader, "BOX_SLOTS", 0) > 0);
    const argument *led = &leader->arguments[last], *rest = &follower->arguments[last];
    if (!device->dependent_launch)
        fail_case(drawn, device, "a follower", "could not run beside its leader");
    if (leader->groups > device->clustered_units ||
        leader->groups + follower->groups > device->compute_units)
        fail_case(drawn, device, "a leader and its follower", "do not fit at once");
    if (led->integer * blocks != leader->groups || led[-1].integer != 0 ||
        rest[-1].integer != led->integer || led->integer + rest->integer != led[-2].integer)
        fail_case(drawn, device, "a leader and its follower", "do not divide a round");
}

TEST(long_products_fill_any_hopper_at_once) {
    static const choices long_products[] = {
        {"m", "200,288,700,2048,4096,9000"},
        {"n", "2048,4096,5000,14336,28672"},
        {"k", "2048,4096,14336"},
        {"x", "bf16"},
        {"w", "bf16"},
        {"out", "f32,bf16"},
        {"invariant", "0,0,1"},
        {0},
    };
    static const int units[][2] = {{132, 120}, {132, 128}, {132, 112},
                                   {114, 96},  {78, 72},   {60, 0}};
    int followers = 0;
    for (uint64_t seed = 0; seed < 300; seed++) {
        const int *own = units[seed % COUNT_OF(units)];
        capabilities device = cuda_capabilities(90, own[0], 227 * KIB);
        device.clustered_units = own[1];
        device.dependent_launch = seed % 5;
        test_case drawn = draw_case(op_of(ASSAY_OP_MATMUL), long_products, random_at(2, seed));
        case_layout layout;
        plan plan;
        assay_error error;
        ASSERT_OK(case_lay_out(&drawn, device.packing, &layout, &error), &error);
        variant_choose(backend_variants(&cuda_backend, drawn.op), &layout.problem, &device, &plan);
        const dispatch *product = &plan.dispatches[plan.dispatch_count - 1];
        if (drawn.invariant && defined(product, "TURNS_BACK", 1))
            fail_case(&drawn, &device, "an invariant product", "sums some rows backwards");
        if (product->joins_previous)
            check_follower(&drawn, &device, &plan);
        followers += product->joins_previous;
    }
    REQUIRE(followers > 20, "only %d products had followers", followers);
}

TEST(attention_has_valid_plans) {
    plan_cases(op_of(ASSAY_OP_ATTENTION), attentions);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_have_valid_plans),
        cmocka_unit_test(long_products_fill_any_hopper_at_once),
        cmocka_unit_test(attention_has_valid_plans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
