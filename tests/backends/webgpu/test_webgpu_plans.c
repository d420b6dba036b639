// What can be known of the WebGPU kernels with no adapter: their plans, bindings and source.
#include <string.h>

#include "backends/webgpu/language/scan.h"
#include "backends/webgpu/source.h"
#include "harness/check/case.h"
#include "ops/rows.h"
#include "support/testing.h"

static capabilities generous_capabilities(void) {
    capabilities device = webgpu_default_capabilities();
    device.subgroups = device.f16 = device.packed_dot = device.many_registers = true;
    device.shared_bytes = 32 * KIB;
    device.binding_bytes = 2 * GIB;
    return device;
}

static step step_of(const test_case *test_case) {
    case_layout layout;
    assay_error error;
    ASSERT_OK(case_lay_out(test_case, PACKING_FRAGMENTS, &layout, &error), &error);
    layout.problem.math = ASSAY_MATH_FAST;
    return (step){layout.problem};
}

static step step_for(const op *op, const char *settings) {
    case_list cases = {0};
    assay_error error;
    ASSERT_OK(case_list_add_lines(&cases, op, (const char *[]){settings, NULL}, &error), &error);
    step result = step_of(&cases.cases[0]);
    case_list_free(&cases);
    return result;
}

// Most cases share their kernels with others, and expanding one is what takes the time.
typedef struct key_set {
    uint64_t keys[1024];
    int count;
} key_set;

static bool add_if_new(key_set *self, uint64_t key) {
    for (int i = 0; i < self->count; i++)
        if (self->keys[i] == key)
            return false;
    if (self->count < COUNT_OF(self->keys))
        self->keys[self->count++] = key;
    return true;
}

static void assert_within_limits(const step *step, const capabilities *device, key_set *seen) {
    for (int i = 0; i < step->plan.dispatch_count; i++) {
        const dispatch *dispatch = &step->plan.dispatches[i];
        kernel_call call;
        kernel_call_new(&call, device, step, dispatch);
        if (!add_if_new(seen, kernel_key(&call)))
            continue;
        expansion source = {0};
        assay_error error;
        ASSERT_OK(kernel_source(&call, &source, &error), &error);
        const char *code = source.text.data;
        REQUIRE(dispatch->threads <= WEBGPU_THREADS &&
                    wgsl_workgroup_bytes(code, "") <= device->shared_bytes &&
                    call.bindings.window_count <= device->storage_bindings,
                "%s is past a limit", dispatch->source);
        REQUIRE((device->subgroups || !strstr(code, "subgroupShuffle")) &&
                    (device->f16 || !strstr(code, "enable f16")) &&
                    (device->packed_dot || !strstr(code, "4xI8")),
                "%s uses a feature that the device lacks", dispatch->source);
        expansion_free(&source);
    }
}

static void plan_every_case(const op *op, capabilities device) {
    case_list cases = {0};
    assay_error error;
    const char *const *const lists[] = {op->quick_cases, op->check_cases, op->bench_cases};
    for (int i = 0; i < COUNT_OF(lists); i++)
        ASSERT_OK(case_list_add_lines(&cases, op, lists[i], &error), &error);
    const variant *list = backend_variants(&webgpu_backend, op);
    REQUIRE(list->name, "WebGPU lacks %s", op->name);
    key_set seen = {0};
    for (int i = 0; i < cases.count; i++) {
        step step = step_of(&cases.cases[i]);
        FOR_EACH (v, list) {
            const char *refusal = variant_plan(&list[v], &step.problem, &device, &step.plan);
            REQUIRE(!refusal || list[v + 1].name, "the last variant of %s %s", op->name, refusal);
            if (!refusal)
                assert_within_limits(&step, &device, &seen);
        }
        assert_null(variant_choose(list, &step.problem, &device, &step.plan)->flaw);
    }
    case_list_free(&cases);
}

TEST(every_kernel_keeps_to_the_limits_and_features_of_its_device) {
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        plan_every_case(op_of(kind), webgpu_default_capabilities());
        plan_every_case(op_of(kind), generous_capabilities());
    }
}

TEST(workgroup_memory_is_counted_from_the_source) {
    static const struct {
        const char *declarations;
        int64_t bytes;
    } sources[] = {
        {"// var<workgroup> a: u32;\nvar<private> a: f32;", 0},
        {"var<workgroup> a: array<array<vec3f, 9>, 32>; // , 2\n", 16 * 9 * 32},
        {"var<workgroup> a: atomic<u32>; var<workgroup> unused: array<f32, 99>;", 16},
        {"var < workgroup > a : array<vec2<f16>, 0x10u,>;", 64},
        {"var<workgroup> a: array<mat2x3f, 4>;", 128},
        {"var<workgroup> a: array<f32, max(N, 2) * (M + 1i)>; const N: u32 = u32(M) * 2u; override "
         "M = 3;",
         96},
        {"alias Row = array<Cell, 3>; struct Cell { p: f32, q: vec3u, } var<workgroup> a: "
         "array<Row, 2>;",
         192},
        {"var<workgroup> b: vec4h; var<workgroup> c: vec4f; fn a() { a(); b = b.c; }", 16},
        {"const N = 4096 >> 8; var<workgroup> a: array<f32, N>;", 0},
        {"const N = N + N; alias T = array<T, 2>; var<workgroup> a: array<T, N>;", 0},
        {"var<workgroup> a: array<array<f32, 4000000000000>, 4000000000000>;", SIZE_LIMIT},
        {"var<workgroup> a: array<f32, (", 0},
    };
    for (int i = 0; i < COUNT_OF(sources); i++) {
        char code[512] = "@compute @workgroup_size(1) fn main() { _ = a; }\nfn other() {}\n";
        string_append(code, sizeof code, "%s", sources[i].declarations);
        int64_t bytes = wgsl_workgroup_bytes(code, "");
        REQUIRE(bytes == sources[i].bytes, "%lld bytes in %s", (long long)bytes, code);
        assert_int_equal(wgsl_workgroup_bytes(code, "other"), 0);
    }
}

static binding_set bind_add(int64_t a_offset, int64_t out_offset, int64_t guard_bytes) {
    static assay_buffer buffers[2];
    step step = step_for(&op_add, "rows=1 dim=1024");
    const int64_t offsets[] = {[ADD_A] = a_offset, [ADD_B] = 0, [ADD_OUT] = out_offset};
    for (int i = 0; i < COUNT_OF(offsets); i++) {
        view *operand = &step.problem.views[i];
        operand->buffer = &buffers[i == ADD_B];
        *operand->buffer = (assay_buffer){.bytes = MIB, .guard_bytes = guard_bytes};
        operand->address = (uint64_t)(operand->offset = offsets[i]);
    }
    capabilities device = webgpu_default_capabilities();
    assert_null(variant_plan(webgpu_elementwise_variants, &step.problem, &device, &step.plan));
    binding_set set;
    assert_null(bindings_assign(&step.problem, &step.plan, step.plan.dispatches, &device, &set));
    return set;
}

static binding binding_of(binding_set set, int operand) {
    return set.bindings[set.tensors[operand].binding];
}

TEST(a_written_buffer_is_writable_throughout_and_its_bindings_never_overlap) {
    binding_set apart = bind_add(0, 8192 + 16, 0);
    assert_int_equal(apart.binding_count, 3);
    assert_true(binding_of(apart, ADD_A).writable && !binding_of(apart, ADD_B).writable);
    assert_int_equal(binding_of(apart, ADD_OUT).begin, 8192);
    assert_int_equal(binding_of(apart, ADD_OUT).grain, 16);

    binding_set touching = bind_add(4, 4 + 4096, 0); // until their starts are aligned
    assert_int_equal(touching.binding_count, 2);
    assert_int_equal(touching.tensors[ADD_A].binding, touching.tensors[ADD_OUT].binding);
    assert_int_equal(binding_of(touching, ADD_OUT).grain, 4);
    assert_int_equal(bind_add(256, 256, 0).binding_count, 2);
}

TEST(the_checkers_guards_are_inside_the_binding) {
    binding guarded = binding_of(bind_add(0, 64 * KIB, 4 * KIB), ADD_OUT);
    assert_int_equal(guarded.begin, 60 * KIB);
    assert_int_equal(guarded.end, 72 * KIB);
}

static void assert_refused(const op *op, const char *settings, capabilities device,
                           const char *cause) {
    step step = step_for(op, settings);
    const variant *list = backend_variants(&webgpu_backend, op);
    while (list[1].name)
        list++;
    const char *refusal = variant_plan(list, &step.problem, &device, &step.plan);
    REQUIRE(refusal && strstr(refusal, cause), "%s: %s", settings, refusal ? refusal : "accepted");
}

TEST(what_would_go_silently_wrong_is_refused) {
    capabilities device = generous_capabilities();
    assert_refused(&op_matmul, "m=1 n=65536 k=16400", device, "at most 4 GiB");
    assert_refused(&op_matmul, "m=1 n=65536 k=65600 w=q4_0", device, "2^32 values");
    assert_refused(&op_matmul, "m=1 n=65536 k=4096", webgpu_default_capabilities(), "bindings");
    device.loop_limit = 65535;
    assert_refused(&op_matmul, "m=1 n=1 k=70000", device, "would loop for longer");
}

static void assert_fused(const char *settings, capabilities device, int dispatches) {
    step step = step_for(&op_matmul, settings);
    assert_non_null(variant_choose(webgpu_matmul_variants, &step.problem, &device, &step.plan));
    REQUIRE(!step.plan.lowered && step.plan.dispatch_count == dispatches, "%s: %d dispatches",
            settings, step.plan.dispatch_count);
}

TEST(the_products_of_a_small_layer_are_one_dispatch_each) {
    const capabilities devices[] = {webgpu_default_capabilities(), generous_capabilities()};
    for (int i = 0; i < COUNT_OF(devices); i++) {
        assert_fused("m=1 n=4096 k=1024 w=q4_0 norm_weight=f32 bias=f32", devices[i], 1);
        assert_fused("m=8 n=6144 k=1024 w=q4_k norm_weight=f32 gate=silu", devices[i], 1);
        assert_fused("m=1 n=6144 k=1024 w=bf16 norm_weight=f32 gate=gelu", devices[i], 1);
        assert_fused("m=1 n=1024 k=3072 w=q8_0 residual=f32 in_place=residual", devices[i], 1);
        assert_fused("m=1 n=151936 k=1024 w=q4_0 norm_weight=f32", devices[i],
                     devices[i].packed_dot ? 2 : 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_keeps_to_the_limits_and_features_of_its_device),
        cmocka_unit_test(workgroup_memory_is_counted_from_the_source),
        cmocka_unit_test(a_written_buffer_is_writable_throughout_and_its_bindings_never_overlap),
        cmocka_unit_test(the_checkers_guards_are_inside_the_binding),
        cmocka_unit_test(what_would_go_silently_wrong_is_refused),
        cmocka_unit_test(the_products_of_a_small_layer_are_one_dispatch_each),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
