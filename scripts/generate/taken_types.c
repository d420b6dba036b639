// Only a variant's plan knows which types it takes. So each of the op's cases is planned again with
// each type of each operand, for a device that is described here and not looked for.
#include <string.h>

#include "backends/cuda/cuda.h"
#include "backends/metal/metal.h"
#include "backends/webgpu/webgpu.h"
#include "base/sizes.h"
#include "generate.h"
#include "harness/check/case.h"

static capabilities most_capable(const backend *backend) {
    if (backend == &cuda_backend)
        return cuda_capabilities(90, 132, 227 * KIB); // an H100
    if (backend == &metal_backend)
        return metal_capabilities(MSL_TENSORS, 40);
    if (backend != &webgpu_backend)
        return (capabilities){.compute_units = 1, .shared_bytes = INT_MAX};
    capabilities device = webgpu_default_capabilities();
    device.subgroups = device.f16 = device.packed_dot = device.many_registers = true;
    device.storage_bindings = 16;
    return device;
}

static void add_if_taken(const test_case *test_case, const variant *variant,
                         const capabilities *device, unsigned *types) {
    case_layout layout;
    plan plan;
    if (case_lay_out(test_case, device->packing, &layout, NULL) != ASSAY_OK)
        return;
    layout.problem.math = ASSAY_MATH_FAST;
    if (variant_plan(variant, &layout.problem, device, &plan))
        return;
    FOR_EACH (i, test_case->op->operands)
        if (test_case->operands[i].present)
            types[i] |= TYPE_BIT(test_case->operands[i].type);
}

static void try_every_type(const test_case *usual, const variant *variant,
                           const capabilities *device, unsigned *types) {
    FOR_EACH (i, usual->op->operands) {
        const op_operand *operand = &usual->op->operands[i];
        for (int type = 0; type < FORMAT_COUNT; type++) {
            test_case changed = *usual;
            if (types_in(operand->types) & ~types[i] & TYPE_BIT(type) &&
                case_set(&changed, operand->setting ? operand->setting : operand->name,
                         format_of((assay_type)type)->name, NULL) == ASSAY_OK)
                add_if_taken(&changed, variant, device, types);
        }
    }
}

assay_status find_taken_types(const backend *backend, const op *op, const variant *variant,
                              unsigned types[OP_MAX_OPERANDS], assay_error *error) {
    const char *const *const lists[] = {op->quick_cases, op->check_cases, op->bench_cases};
    case_list cases = {0};
    assay_status status = ASSAY_OK;
    for (int i = 0; i < COUNT_OF(lists) && status == ASSAY_OK; i++)
        status = case_list_add_lines(&cases, op, lists[i], error);

    capabilities device = most_capable(backend);
    memset(types, 0, OP_MAX_OPERANDS * sizeof *types);
    for (int i = 0; i < cases.count; i++)
        try_every_type(&cases.cases[i], variant, &device, types);
    case_list_free(&cases);
    return status;
}
