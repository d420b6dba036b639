#include "backends/webgpu/bindings.h"
#include "ops/gating.h"

capabilities webgpu_default_capabilities(void) {
    return (capabilities){.compute_units = 128, // WebGPU does not say, so plan for a large GPU
                          .shared_bytes = WEBGPU_DEFAULT_SHARED_BYTES,
                          .packing = PACKING_FRAGMENTS,
                          .storage_bindings = 8,
                          .binding_bytes = 128 * MIB};
}

static void add_tensor(dispatch *self, const problem *problem, int operand, int run,
                       bool transposed) {
    if (problem->views[operand].rank)
        dispatch_argument(self, (argument){ARGUMENT_TENSOR, .integer = operand,
                                           .name = problem->op->operands[operand].name, .run = run,
                                           .transposed = transposed});
}

void webgpu_tensor(dispatch *self, const problem *problem, int operand, int run) {
    add_tensor(self, problem, operand, run, false);
}

void webgpu_tensor_transposed(dispatch *self, const problem *problem, int operand, int run) {
    add_tensor(self, problem, operand, run, true);
}

void webgpu_tensors(dispatch *self, const problem *problem, int run) {
    FOR_EACH (i, problem->op->operands)
        webgpu_tensor(self, problem, i, run);
}

void webgpu_scratch(dispatch *self, const char *name, int64_t offset, int run) {
    dispatch_argument(self,
                      (argument){ARGUMENT_SCRATCH, .integer = offset, .name = name, .run = run});
}

void webgpu_clamp_flag(dispatch *self) {
    dispatch_argument(self, (argument){ARGUMENT_CLAMP_FLAG, .name = "flag"});
}

void webgpu_activation(dispatch *self, assay_activation activation) {
    static const char *const words[] = {ACTIVATION_WORDS};
    dispatch_define_word(self, "ACTIVATION", words[activation]);
}

void webgpu_number(dispatch *self, const char *name, int64_t value) {
    dispatch_argument(self, (argument){ARGUMENT_I32, .integer = value, .name = name});
}

const char *webgpu_refusal(const problem *problem, const capabilities *device, const plan *plan,
                           int64_t rounds) {
    FOR_EACH (i, problem->op->axes)
        if (problem->axes[i] > INT32_MAX)
            return "counts in 32 bits, so no axis may reach 2^31";
    if (device->loop_limit && rounds >= device->loop_limit)
        return "would loop for longer than this driver allows";
    for (int i = 0; i < plan->dispatch_count; i++) {
        binding_set bindings;
        const char *refusal =
            bindings_assign(problem, plan, &plan->dispatches[i], device, &bindings);
        if (refusal)
            return refusal;
    }
    return NULL;
}
