// First contact. No Apple compiler or GPU has seen these kernels before a user's does, so before
// one is chosen for a call it is tried on a small case like that call. The verdict is kept in the
// cache, for that GPU, system and build. A variant that the caller names is run as it is.
#include <stdlib.h>

#include "backends/metal/host/small_case.h"
#include "base/hash.h"
#include "ops/lowering.h"
#include "runtime/cache.h"
#include "runtime/choice.h"

extern const embedded_file metal_sources[];

enum { REPORT_BYTES = 560 }; // which leaves a device's warning room to say whose it is

struct metal_verdict {
    metal_verdict *next;
    uint64_t key;
    char report[]; // empty if the kernels are right
};

void metal_free_verdicts(metal_device *self) {
    while (self->verdicts) {
        metal_verdict *last = self->verdicts;
        self->verdicts = last->next;
        free(last);
    }
}

// ---- Keeping verdicts ----

// The key by itself is that of the first plain variant to have failed.
static uint64_t key_of_system(metal_device *self) {
    if (self->system_key)
        return self->system_key;
    uint64_t key = hash_string(HASH_START, "first contact " ASSAY_VERSION);
    key = hash_string(hash_string(key, self->owner->info.name), self->owner->info.details);
    for (const embedded_file *file = metal_sources; file->path; file++)
        key = hash_string(key, file->text);
    return self->system_key = key;
}

// A kernel may branch on its operands' types and on the words among its parameters.
static uint64_t key_of_use(metal_device *self, const variant *variant, const problem *problem,
                           const plan *plan) {
    uint64_t key = random_at(key_of_system(self), plan_signature(plan));
    key = hash_string(hash_string(key, problem->op->name), variant->name);
    FOR_EACH (i, problem->op->operands)
        key = random_at(key, problem->views[i].rank ? problem->views[i].type + 1U : 0);
    FOR_EACH (i, problem->op->parameters)
        if (problem->op->parameters[i].type >= PARAMETER_BOOL)
            key = random_at(key, (uint64_t)problem->parameters[i]);
    return key;
}

static bool load_report(const metal_device *self, uint64_t key, char report[REPORT_BYTES]) {
    size_t bytes = 0;
    char *kept = cache_load(self->owner->cache_directory, key, &bytes);
    if (kept)
        string_append(report, REPORT_BYTES, "%.*s", (int)bytes, kept);
    free(kept);
    return kept != NULL;
}

static void store_report(const metal_device *self, uint64_t key, const char *report) {
    cache_store(self->owner->cache_directory, key, report, strlen(report) + 1);
}

// ---- Reaching them ----

// `*shown` ends as the case that was tried.
static assay_status try_kernels(metal_device *self, const variant *variant, const plan *plan,
                                problem *shown, assay_error *error) {
    const metal_pipeline *pipeline;
    for (int i = 0; i < plan->dispatch_count; i++)
        TRY(metal_find_pipeline(self, plan_dispatch(plan, i), &pipeline, error));
    sketch small = sketch_of(shown);
    TRY(sketch_shrink(&small, variant, &self->owner->capabilities, error));
    sketch_bind(&small, &(op_call){0}, shown);
    return sketch_try(&small, variant, self->owner, error);
}

// A lack of memory, or of a small case, says nothing of the kernels. There is then no verdict.
static assay_status judge(metal_device *self, const variant *variant, problem problem,
                          const plan *plan, char report[REPORT_BYTES]) {
    assay_error cause;
    assay_status status = try_kernels(self, variant, plan, &problem, &cause);
    if (status != ASSAY_ERROR_COMPILE && status != ASSAY_ERROR_DEVICE)
        return status;
    const assay_device_info *info = &self->owner->info;
    string_append(report, REPORT_BYTES,
                  "%s/%s %s on this Mac, and is not used. Please report this: Assay %s; %s; %s; "
                  "%.200s: %s",
                  problem.op->name, variant->name,
                  status == ASSAY_ERROR_COMPILE ? "does not compile" : "is wrong", ASSAY_VERSION,
                  info->name, info->details, problem_key_of(&problem).string, cause.message);
    return ASSAY_OK;
}

static bool is_reported(const metal_device *self, const char *report) {
    size_t subject = strcspn(report, " ") + 1;
    for (const metal_verdict *next = self->verdicts; next; next = next->next)
        if (strncmp(next->report, report, subject) == 0)
            return true;
    return false;
}

static const char *find_verdict(metal_device *self, const variant *variant, const problem *problem,
                                const plan *plan) {
    static const char untried[] = "there is no memory in which to check it before its first use";
    uint64_t key = key_of_use(self, variant, problem, plan);
    for (const metal_verdict *next = self->verdicts; next; next = next->next)
        if (next->key == key)
            return next->report;
    char report[REPORT_BYTES] = "";
    bool is_plain = variant == variant_plain(backend_variants(&metal_backend, problem->op));
    if (!load_report(self, key, report)) {
        assay_status status = judge(self, variant, *problem, plan, report);
        if (status != ASSAY_OK)
            return status == ASSAY_ERROR_MEMORY ? untried : "it has no small case to be checked on";
        store_report(self, key, report);
        if (*report && is_plain)
            store_report(self, key_of_system(self), report);
    }
    if (*report && !is_reported(self, report))
        device_warn(self->owner, report);
    metal_verdict *verdict = malloc(sizeof *verdict + strlen(report) + 1);
    if (!verdict)
        return untried;
    verdict->next = self->verdicts;
    verdict->key = key;
    memcpy(verdict->report, report, strlen(report) + 1);
    self->verdicts = verdict;
    return verdict->report;
}

typedef struct core_search {
    const assay_device *device;
    const variant *variant;
    const char *reason;
} core_search;

// The other parts of a lowered call are judged as their own variants are chosen.
static assay_status distrust_core(const lowering *parts, const problem *part, assay_error *error) {
    core_search *search = parts->context;
    if (part->op != parts->whole->op || search->reason)
        return ASSAY_OK;
    plan *core = malloc(sizeof *core);
    if (!core) {
        search->reason = "out of host memory";
        return FAIL_NO_MEMORY(error);
    }
    if (!variant_plan(search->variant, part, &search->device->capabilities, core) && !core->lowered)
        search->reason = metal_distrust(search->device, search->variant, part, core);
    free(core);
    return ASSAY_OK;
}

const char *metal_distrust(const assay_device *device, const variant *variant,
                           const problem *problem, const plan *plan) {
    if (device->info.is_emulated) // where the tests have checked them
        return NULL;
    if (plan->lowered) {
        core_search search = {device, variant};
        problem->op->lower(&(lowering){problem, plan->lowered, distrust_core, &search}, NULL);
        return search.reason;
    }
    metal_device *self = device->state;
    pthread_mutex_lock(&self->verdicts_lock);
    const char *report = find_verdict(self, variant, problem, plan);
    pthread_mutex_unlock(&self->verdicts_lock);
    return *report ? report : NULL;
}

assay_status metal_vouch(assay_device *device, assay_error *error) {
    char report[REPORT_BYTES] = "";
    if (load_report(device->state, key_of_system(device->state), report))
        return FAIL(error, ASSAY_ERROR_DEVICE, "%s", report);
    struct {
        op_call call;
        problem problem;
        plan plan;
    } *example = malloc(sizeof *example);
    const char *reason = example ? NULL : "out of host memory";
    for (int kind = OP_FIRST; kind < OP_END && !reason; kind++) {
        const variant *plain = variant_plain(backend_variants(&metal_backend, op_of(kind)));
        sketch usual = sketch_of_example(op_of(kind));
        if (plain && sketch_bind(&usual, &example->call, &example->problem) &&
            !variant_plan(plain, &example->problem, &device->capabilities, &example->plan))
            reason = metal_distrust(device, plain, &example->problem, &example->plan);
    }
    free(example);
    return reason ? FAIL(error, ASSAY_ERROR_DEVICE, "%s", reason) : ASSAY_OK;
}
