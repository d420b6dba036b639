#include "harness/session/callback.h"

#include <string.h>

#include "harness/kernel_file/case.h"

static assay_harness_operand describe_operand(const char *name, const view *tensor) {
    assay_harness_operand operand = {.name = name};
    if (!tensor->rank)
        return operand;
    operand.data = host_pointer(tensor->address);
    operand.type = tensor->type;
    operand.rank = tensor->rank;
    memcpy(operand.shape, tensor->shape, sizeof operand.shape);
    memcpy(operand.strides, tensor->strides, sizeof operand.strides);
    return operand;
}

static assay_status call(const variant *variant, const problem *problem, void *stream,
                         assay_error *error) {
    const callback *self = (const callback *)variant;
    const op *op = problem->op;
    assay_harness_operand operands[OP_MAX_OPERANDS];
    assay_harness_parameter parameters[OP_MAX_PARAMETERS];
    assay_harness_call given = {.operands = operands, .parameters = parameters, .stream = stream};
    FOR_EACH (i, op->operands)
        operands[given.operand_count++] =
            describe_operand(op->operands[i].name, &problem->views[i]);
    FOR_EACH (i, op->parameters)
        parameters[given.parameter_count++] = (assay_harness_parameter){
            .name = op->parameters[i].name,
            .value = problem->parameters[i],
        };
    assay_error cause;
    *cause.message = 0;
    if (self->function(&given, self->user, &cause) == ASSAY_OK)
        return ASSAY_OK;
    // Whatever its own status was, this one is the subject's failure and not the harness's.
    return FAIL(error, ASSAY_ERROR_DEVICE, "the callback failed%s%.*s", *cause.message ? ": " : "",
                (int)sizeof cause.message, cause.message);
}

assay_status callback_open(callback *self, const assay_device *device,
                           assay_harness_callback *function, void *user, assay_error *error) {
    if (!device->backend->uses_host_memory && !device->backend->adopt)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "a callback needs pointers to its operands, and %s has none", device->info.id);
    *self = (callback){
        .variant =
            {
                .name = "callback",
                .summary = "a function of the caller's",
                .form = VARIANT_CALLS,
                .plan = plan_any_call,
                .fuses = ~0U,
                .takes_scales = true,
                .call = call,
            },
        .function = function,
        .user = user,
    };
    return ASSAY_OK;
}

void callback_prepare_case(const assay_device *device, test_case *test_case) {
    test_case->has_far_guards = true;
    case_layout layout;
    if (case_lay_out(test_case, device->capabilities.packing, &layout, NULL) != ASSAY_OK)
        return; // which the session reports
    FOR_EACH (i, test_case->op->operands)
        if (layout.problem.views[i].packing && test_case->operands[i].layout == LAYOUT_USUAL)
            test_case->operands[i].layout = LAYOUT_PLAIN;
}

subject callback_subject(callback *self, const test_case *test_case) {
    arithmetic *declared = &self->variant.arithmetic;
    *declared = (arithmetic){.is_users = true, .tanh_error = 4 * F32_ROUNDOFF};
    bool has_quantized = false;
    FOR_EACH (i, test_case->op->operands)
        has_quantized |=
            test_case->operands[i].present && format_is_quantized(test_case->operands[i].type);
    if (test_case->math == ASSAY_MATH_FAST)
        arithmetic_allow_fast_math(declared, has_quantized);
    return (subject){.kind = SUBJECT_CALLBACK, .variant = &self->variant};
}
