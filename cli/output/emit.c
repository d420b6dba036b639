#include "emit.h"

#include <stdio.h>

#include "runtime/choice.h"

typedef struct emitter {
    const assay_device *device;
    text *out;
} emitter;

static void emit_step(const step *step, void *user) {
    const emitter *self = user;
    for (int i = 0; i < step->plan.dispatch_count; i++)
        self->device->backend->emit(self->device, step, plan_dispatch(&step->plan, i), self->out);
}

static assay_status emit_case(const session *self, const test_case *test_case, const variant *only,
                              assay_error *error) {
    const assay_device *device = self->runner.device;
    if (only && only->form == VARIANT_LAUNCHES && only->launches.refusal)
        return ASSAY_OK;
    case_layout layout;
    TRY(case_lay_out(test_case, device->capabilities.packing, &layout, error));
    if (only && !test_case->math_set)
        layout.problem.math = ASSAY_MATH_FAST;
    plan plan;
    const variant *chosen = only ? only : device_choose(device, &layout.problem, &plan);
    const char *refusal =
        chosen ? variant_plan(chosen, &layout.problem, &device->capabilities, &plan) : "takes it";
    text out = {0};
    text_add(&out, "// %s/%s ", test_case->op->name, chosen ? chosen->name : "none");
    case_describe(test_case, &out);
    text_add(&out, "%s%s\n", refusal ? ": " : "", refusal ? refusal : "");
    if (!refusal)
        device_visit_steps(device, &layout.problem, chosen, emit_step, &(emitter){device, &out});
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
