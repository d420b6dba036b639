// --emit: the source that each case's kernels are compiled from.
#include "ops/lowering.h"
#include "runtime/choice.h"
#include "session.h"

typedef struct emitter {
    const assay_device *device;
    const variant *variant;
    text *out;
} emitter;

static void emit_step(const emitter *self, const step *step) {
    for (int i = 0; i < step->plan.dispatch_count; i++)
        self->device->backend->emit(self->device, step, plan_dispatch(&step->plan, i), self->out);
}

static assay_status emit_part(const lowering *parts, const problem *part, assay_error *error) {
    (void)error;
    const emitter *self = parts->context;
    step step = {*part};
    if (part->op == parts->whole->op
            ? !variant_plan(self->variant, part, &self->device->capabilities, &step.plan)
            : device_choose(self->device, part, &step.plan) != NULL)
        emit_step(self, &step);
    return ASSAY_OK;
}

static assay_status emit_case(const session *self, const test_case *test_case, const variant *only,
                              assay_error *error) {
    const assay_device *device = self->runner.device;
    if (only && only->refusal)
        return ASSAY_OK;
    case_layout layout;
    TRY(case_lay_out(test_case, device->capabilities.packing, &layout, error));
    if (only && !test_case->math_set)
        layout.problem.math = ASSAY_MATH_FAST;
    step step = {layout.problem};
    const variant *chosen = only ? only : device_choose(device, &layout.problem, &step.plan);
    const char *refusal =
        chosen ? variant_plan(chosen, &layout.problem, &device->capabilities, &step.plan)
               : "takes it";
    text out = {0};
    text_add(&out, "// %s/%s ", test_case->op->name, chosen ? chosen->name : "none");
    case_describe(test_case, &out);
    text_add(&out, "%s%s\n", refusal ? ": " : "", refusal ? refusal : "");
    emitter emitter = {device, chosen, &out};
    if (!refusal && step.plan.lowered)
        test_case->op->lower(&(lowering){&layout.problem, step.plan.lowered, emit_part, &emitter},
                             NULL);
    else if (!refusal)
        emit_step(&emitter, &step);
    fputs(text_string(&out), stdout);
    assay_status status = out.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
    text_free(&out);
    return status;
}

assay_status session_emit(const session *self, assay_error *error) {
    if (!self->runner.device->backend->emit)
        return FAIL(error, ASSAY_ERROR_ARGUMENT,
                    "--emit has nothing to show: the kernels of %s are built in",
                    self->runner.device->info.id);
    for (const job *job = self->jobs; job < self->jobs + self->job_count; job++)
        for (int i = job->first; i < job->end; i++) {
            const kernel_case *kernel = session_kernel(self, &self->cases.cases[i]);
            if (session_has_case(self, i))
                TRY(emit_case(self, &self->cases.cases[i], kernel ? &kernel->variant : job->only,
                              error));
        }
    return ASSAY_OK;
}
