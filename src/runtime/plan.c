#include "runtime/plan.h"

#include <string.h>

#include "base/text.h"
#include "ops/lowering.h"
#include "ops/scales.h"

static const char *plan_as_it_is(const variant *self, const problem *problem,
                                 const capabilities *device, plan *plan) {
    memset(plan, 0, sizeof *plan);
    bool is_planned = self->form == VARIANT_LAUNCHES;
    if (!is_planned && !self->takes_scales && problem_is_scaled(problem))
        return "does not take f8_e4m3";
    if (is_planned)
        *plan = *self->launches.plan;
    const char *refusal = is_planned ? self->launches.refusal : self->plan(problem, device, plan);
    if (refusal)
        return refusal;
    if (variant_needs_fast_math(self) && problem->math != ASSAY_MATH_FAST)
        return "needs math=fast";
    for (int i = 0; i < plan->dispatch_count; i++) {
        const dispatch *next = plan_dispatch(plan, i);
        if (next->overflowed)
            return "has more dispatches, defines or arguments than a plan holds";
        if (next->source && next->groups > INT32_MAX)
            return "needs more than 2^31 groups of threads";
        if (next->shared_bytes > device->shared_bytes)
            return "needs more shared memory than the device has";
    }
    return NULL;
}

typedef struct core_search {
    const variant *variant;
    const capabilities *device;
    plan *plan;
    const char *refusal;
} core_search;

static assay_status plan_core(const lowering *self, const problem *part, assay_error *error) {
    (void)error;
    core_search *search = self->context;
    if (part->op == self->whole->op)
        search->refusal = plan_as_it_is(search->variant, part, search->device, search->plan);
    return ASSAY_OK;
}

static const char *plan_lowered(const variant *self, const problem *problem, unsigned fusions,
                                const capabilities *device, plan *plan) {
    if (!fusions)
        return plan_as_it_is(self, problem, device, plan);
    core_search search = {self, device, plan,
                          self->plan ? "has no part in the lowered call" : NULL};
    lowering parts = {problem, fusions, plan_core, &search};
    if (problem->op->lower(&parts, NULL) != ASSAY_OK)
        return "cannot be lowered";
    *plan = (struct plan){.lowered = fusions, .temporary_bytes = parts.temporary_bytes};
    return search.refusal;
}

const char *variant_plan(const variant *self, const problem *problem, const capabilities *device,
                         plan *plan) {
    // A user's kernel does it all.
    unsigned asked = self->form == VARIANT_LAUNCHES ? 0 : problem_fusions(problem);
    unsigned kept = problem->unfused ? 0 : asked & self->fuses;
    if (asked & ~self->fuses && self->form == VARIANT_CALLS)
        return "takes no fusions";
    const char *refusal = plan_lowered(self, problem, asked & ~kept, device, plan);
    if (refusal &&
        kept & FUSION_QUANTIZE) // which few shapes can do, and the others do not depend on
        refusal = plan_lowered(self, problem, (asked & ~kept) | FUSION_QUANTIZE, device, plan);
    return refusal && kept && !plan_lowered(self, problem, asked, device, plan) ? NULL : refusal;
}

const variant *variant_plain(const variant *list) {
    while (list->name && list[1].name)
        list++;
    return list->name ? list : NULL;
}

assay_status variant_find(const variant *list, const char *name, const variant **result,
                          assay_error *error) {
    char names[512] = "";
    FOR_EACH (i, list) {
        *result = &list[i];
        if (strcmp(list[i].name, name) == 0)
            return ASSAY_OK;
        string_append_item(names, sizeof names, list[i].name);
    }
    return FAIL(error, ASSAY_ERROR_ARGUMENT, "unknown variant '%s'; this device has %s", name,
                names);
}

const variant *variant_choose(const variant *list, const problem *problem,
                              const capabilities *device, plan *plan) {
    FOR_EACH (i, list)
        if (!list[i].flaw && !variant_plan(&list[i], problem, device, plan))
            return &list[i];
    return NULL;
}
