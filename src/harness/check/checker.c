#include "harness/check/checker.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/machine.h"
#include "base/sizes.h"
#include "harness/check/bridge.h"
#include "harness/check/dump.h"
#include "harness/check/judge.h"
#include "harness/check/rounds.h"
#include "harness/check/scratch.h"

// A second copy of the inputs is what the late ones are copied from.
enum { TESTED_COPY, SPARE_COPY, COPY_COUNT };

// NOLINTBEGIN(bugprone-macro-parentheses): `i` is being declared
#define FOR_EACH_OUTPUT(i, self)                                                                   \
    for (int i = 0; i < OP_MAX_OPERANDS; i++)                                                      \
        if ((self)->first[i])
// NOLINTEND(bugprone-macro-parentheses)

// ---- Setting up ----

assay_status checker_validate(const assay_device *device, const test_case *test_case,
                              case_layout *layout, assay_error *error) {
    TRY(case_lay_out(test_case, device->capabilities.packing, layout, error));
    int64_t on_device = COPY_COUNT * rig_copy_bytes(layout);
    int64_t on_host = trial_bytes(test_case, layout) + 2 * rig_copy_bytes(layout);
    FOR_EACH (i, test_case->op->operands)
        if (operand_is(test_case->op, i, OPERAND_OUTPUT))
            on_host += 2 * held_floats(&layout->plain[i]) * (int64_t)sizeof(float);
    if (device->backend->uses_host_memory)
        on_host += on_device;
    else if ((uint64_t)on_device > device->info.memory_bytes)
        return FAIL(error, ASSAY_ERROR_MEMORY, "checking it needs %s of memory, and %s has %s",
                    bytes_in_words((double)on_device).string, device->info.id,
                    bytes_in_words((double)device->info.memory_bytes).string);
    if (on_host > machine_available_bytes())
        return FAIL(error, ASSAY_ERROR_MEMORY,
                    "checking it needs %s of memory, and the host has %s free",
                    bytes_in_words((double)on_host).string,
                    bytes_in_words((double)machine_available_bytes()).string);
    return ASSAY_OK;
}

assay_status checker_new(checker *self, assay_device *device, team *team,
                         const test_case *test_case, uint64_t seed, assay_error *error) {
    *self = (checker){.device = device, .seed = seed, .test_case = *test_case};
    TRY(checker_validate(device, test_case, &self->layout, error));
    TRY(trial_new(&self->trial, &self->test_case, &self->layout, team, error));
    for (int i = 0; i < OP_MAX_OPERANDS; i++) {
        if (!self->trial.results[i])
            continue;
        self->first[i] = trial_allocate((size_t)held_floats(&self->layout.plain[i]), sizeof(float));
        self->later[i] = trial_allocate((size_t)held_floats(&self->layout.plain[i]), sizeof(float));
        if (!self->first[i] || !self->later[i])
            return FAIL_NO_MEMORY(error);
    }
    return ASSAY_OK;
}

void checker_free(checker *self) {
    trial_free(&self->trial);
    for (int i = 0; i < OP_MAX_OPERANDS; i++) {
        free(self->first[i]);
        free(self->later[i]);
    }
}

subject checker_admit(const checker *self, subject candidate, bool may_go_fast) {
    const variant *variant = candidate.variant;
    problem problem = self->layout.problem;
    if (may_go_fast && !self->test_case.math_set && variant_needs_fast_math(variant))
        problem.math = ASSAY_MATH_FAST;
    plan plan;
    candidate.math = problem.math;
    FOR_EACH (i, problem.op->operands)
        if (problem.views[i].rank && !subject_is_users(&candidate) &&
            (!operand_takes(&problem.op->operands[i], problem.views[i].type) ||
             problem_lacks_scales(&problem, i))) {
            candidate.refusal = "the op itself does not take these types";
            return candidate;
        }
    candidate.refusal = variant_plan(variant, &problem, &self->device->capabilities, &plan);
    return candidate;
}

subject checker_subject(const checker *self, const variant *variant, bool may_go_fast) {
    return checker_admit(self, (subject){.kind = SUBJECT_VARIANT, .variant = variant}, may_go_fast);
}

assay_status subject_absorb(subject *self, assay_status status, const assay_error *error) {
    if (status != ASSAY_ERROR_COMPILE && status != ASSAY_ERROR_DEVICE)
        return status;
    fault found = self->python && self->python->fault ? self->python->fault : FAULT_DID_NOT_RUN;
    verdict_fail(&self->verdict, found, "%s", error->message);
    return ASSAY_OK;
}

// ---- One run ----

typedef enum run_kind {
    RUN_ALONE,            // nothing overlaps the kernel
    RUN_AFTER_DIRT,       // nor here, but shared memory is full of NaNs
    RUN_LATE_ACTIVATIONS, // in a graph, with activations that arrive after it may have started
    RUN_LATE_INPUTS,      // the weights too
    RUN_ROW_BY_ROW,
} run_kind;

static bool arrives_late(const checker *self, const rig *rig, run_kind kind, int operand) {
    bool is_weight = operand_is(self->test_case.op, operand, OPERAND_WEIGHT);
    return rig->slots[operand].buffer && self->trial.images[operand] &&
           (kind == RUN_LATE_INPUTS || (kind == RUN_LATE_ACTIVATIONS && !is_weight));
}

static int64_t same_bits_rows(const checker *self) {
    unsigned axis = self->test_case.op->same_bits_axis;
    return axis ? self->test_case.axes[__builtin_ctz(axis)] : 1;
}

// Records the call in pieces along the same-bits axis: single rows, if there are at most 32.
static void add_row_by_row(const checker *self, assay_batch *batch, const op_call *whole,
                           const variant *variant) {
    const op *op = whole->op;
    int64_t rows = same_bits_rows(self), piece = ceil_div(rows, 32);
    for (int64_t first = 0; first < rows; first += piece) {
        op_call call = *whole;
        FOR_EACH (i, op->operands) {
            assay_tensor *tensor = &call.tensors[i];
            for (int own = 0; own < op->operands[i].rank; own++) {
                if (AXIS_BIT(op->operands[i].axes[own]) != op->same_bits_axis ||
                    tensor->shape[own] < 2)
                    continue;
                tensor->shape[own] = min_i64(piece, rows - first);
                tensor->offset += (size_t)format_bytes(tensor->type, first * tensor->strides[own]);
            }
        }
        if (op->skip_rows)
            op->skip_rows(&call, first);
        batch_add_call(batch, &call, variant);
    }
}

// Only the library's own variants have a flag to raise.
static void judge_flag(const checker *self, subject *subject, bool raised) {
    const op *op = self->test_case.op;
    bool has_flag = subject->kind == SUBJECT_VARIANT;
    clamping wanted = op->clamps && has_flag ? op->clamps(&self->layout.problem,
                                                          (const float *const *)self->trial.values)
                                             : CLAMPING_FORBIDDEN;
    if (raised && wanted == CLAMPING_FORBIDDEN)
        verdict_fail(&subject->verdict, FAULT_WRONG,
                     "it reported clamping a value, but none was out of range");
    if (!raised && wanted == CLAMPING_REQUIRED)
        verdict_fail(&subject->verdict, FAULT_WRONG,
                     "a value does not fit the cache's type, and it did not raise the clamp flag");
}

static assay_status launch(const checker *self, rig *rig, subject *subject, run_kind kind,
                           uint8_t poison, assay_error *error) {
    bool late = kind == RUN_LATE_ACTIVATIONS || kind == RUN_LATE_INPUTS;
    bool is_replayed = late && !subject->python;
    assay_batch *batch = batch_new(self->device, is_replayed ? LAUNCH_REPLAYED : LAUNCH_DIRECT);
    if (late && subject->python)
        bridge_add_hold(self->device, batch, LATE_INPUTS_HOLD_US);
    if (kind == RUN_AFTER_DIRT)
        batch_add_probe(batch, PROBE_DIRTY, (probe_range){0}, (probe_range){0});
    FOR_EACH (i, self->test_case.op->operands)
        if (arrives_late(self, rig, kind, i))
            batch_add_probe(batch, PROBE_LATE_COPY, rig_range(rig, i, SPARE_COPY),
                            rig_range(rig, i, TESTED_COPY));
    op_call call = rig_call(rig, TESTED_COPY);
    call.math = subject->math;
    if (kind == RUN_ROW_BY_ROW)
        add_row_by_row(self, batch, &call, subject->variant);
    else
        batch_add_call(batch, &call, subject->variant);
    assay_status status = batch_poison_scratch(batch, error);
    if (status == ASSAY_OK)
        status =
            subject->kind == SUBJECT_KERNEL && !subject->python
                ? scratch_run_guarded(batch, &self->test_case, poison, &subject->verdict, error)
                : batch_run(batch, error);
    bool clamped = false;
    if (status == ASSAY_OK)
        status = assay_batch_read_clamped(batch, &clamped, error);
    if (status == ASSAY_OK)
        judge_flag(self, subject, clamped);
    assay_batch_free(batch);
    return status;
}

static assay_status run(checker *self, rig *rig, subject *subject, run_kind kind, uint8_t poison,
                        float *const *outputs, assay_error *error) {
    const trial *trial = &self->trial;
    FOR_EACH (i, self->test_case.op->operands) {
        bool late = arrives_late(self, rig, kind, i), written = rig_is_written(rig, i);
        if (rig->slots[i].buffer && (late || written))
            TRY(rig_fill(rig, i, TESTED_COPY, late ? NULL : trial->images[i],
                         written ? poison : POISON_NAN, error));
        // The late copy moves pairs of bytes, so it may bring a byte of the spare's guards along.
        if (late && written && format_of(self->layout.plain[i].type)->block_bytes == 1)
            TRY(rig_fill(rig, i, SPARE_COPY, trial->images[i], poison, error));
    }
    TRY(launch(self, rig, subject, kind, poison, error));
    FOR_EACH_OUTPUT (i, self)
        TRY(rig_read_output(rig, trial, i, TESTED_COPY, poison, outputs[i], &subject->verdict,
                            error));
    return ASSAY_OK;
}

// ---- One subject on one pattern ----

static assay_status judge_first(checker *self, subject *subject, assay_error *error) {
    FOR_EACH_OUTPUT (i, self)
        TRY(judge_output(&self->trial, i, self->first[i], subject->variant, &subject->verdict,
                         error));
    subject->verdict.patterns_judged++;
    return ASSAY_OK;
}

// Where bits may vary, the later run is judged as the first was.
static assay_status compare_runs(checker *self, subject *subject, fault fault,
                                 const char *difference, assay_error *error) {
    if (subject->verdict.fault)
        return ASSAY_OK;
    FOR_EACH_OUTPUT (i, self) {
        if (!subject->variant->arithmetic.bits_may_vary) {
            judge_same_bits(&self->trial, i, self->first[i], self->later[i], fault, difference,
                            &subject->verdict);
            continue;
        }
        float *later = self->later[i]; // `first` is what a dump shows
        self->later[i] = self->first[i];
        self->first[i] = later;
        TRY(judge_output(&self->trial, i, later, subject->variant, &subject->verdict, error));
    }
    return ASSAY_OK;
}

static assay_status run_again(checker *self, rig *rig, subject *subject, run_kind kind,
                              const char *difference, assay_error *error) {
    if (subject->verdict.fault)
        return ASSAY_OK;
    TRY(run(self, rig, subject, kind, POISON_NAN, self->later, error));
    return compare_runs(self, subject,
                        kind == RUN_ROW_BY_ROW ? FAULT_DEPENDS_ON_ROWS : FAULT_UNSTABLE, difference,
                        error);
}

// These faults do not depend on the data, so the first pattern is enough to look for them.
static assay_status vary_the_launch(checker *self, rig *rig, subject *subject, assay_error *error) {
    // Only a kernel that can start early is launched differently when its weights are on time.
    bool is_small = !rounds_is_bulky(&self->trial);
    if (!is_small || self->device->capabilities.dependent_launch)
        TRY(run_again(self, rig, subject, RUN_LATE_ACTIVATIONS,
                      "when it follows the kernel that writes its activations", error));
    if (is_small)
        TRY(run_again(self, rig, subject, RUN_LATE_INPUTS,
                      "when it follows the kernels that write its inputs", error));
    int64_t rows = same_bits_rows(self);
    op_call call = rig_call(rig, TESTED_COPY);
    bool separable = !call.op->skip_rows || call.op->skip_rows(&call, 0);
    if (subject->variant->order != ORDER_UNKNOWN && separable && rows > 1 &&
        (rows <= 8 || self->test_case.invariant))
        TRY(run_again(self, rig, subject, RUN_ROW_BY_ROW, "when the rows are computed apart",
                      error));
    return ASSAY_OK;
}

static assay_status examine(checker *self, rig *rig, subject *subject, assay_error *error) {
    const trial *trial = &self->trial;
    verdict *verdict = &subject->verdict;
    bool is_first = verdict->patterns_judged == 0;
    TRY(run(self, rig, subject, is_first ? RUN_AFTER_DIRT : RUN_ALONE, POISON_NAN, self->first,
            error));
    // On a large case, what hardly depends on the data is looked for in two rounds only.
    bool is_brief =
        trial->walk || (!is_first && trial->pattern != PATTERN_INTEGERS && rounds_is_bulky(trial));
    if (!is_brief || subject_is_users(subject))
        TRY(rig_check_inputs(rig, trial, TESTED_COPY, verdict, error));
    if (verdict->fault)
        return ASSAY_OK;
    if (is_brief)
        return judge_first(self, subject, error);
    TRY(run(self, rig, subject, RUN_ALONE, POISON_HUGE, self->later, error));
    FOR_EACH_OUTPUT (i, self)
        judge_written(trial, i, self->first[i], self->later[i], verdict);
    TRY(judge_first(self, subject, error));
    TRY(compare_runs(self, subject, FAULT_UNSTABLE, "from one run to the next", error));
    return is_first ? vary_the_launch(self, rig, subject, error) : ASSAY_OK;
}

assay_status checker_judge_copy(checker *self, rig *rig, int copy, subject *subject,
                                assay_error *error) {
    TRY(rig_check_inputs(rig, &self->trial, copy, &subject->verdict, error));
    FOR_EACH_OUTPUT (i, self)
        TRY(rig_read_output(rig, &self->trial, i, copy, POISON_PLAUSIBLE, self->first[i],
                            &subject->verdict, error));
    TRY(judge_first(self, subject, error));
    return self->dump_folder && subject->verdict.fault
               ? dump_trial(&self->trial, self->first, self->dump_folder, error)
               : ASSAY_OK;
}

// ---- Every subject on every pattern ----

// A rig that lasts from round to round, so that large weights are loaded only when they change.
typedef struct lasting_rig {
    rig rig;
    uint64_t versions[OP_MAX_OPERANDS]; // of the inputs that it holds
} lasting_rig;

static assay_status load_inputs(const checker *self, lasting_rig *held, assay_error *error) {
    for (int i = 0; i < OP_MAX_OPERANDS; i++) {
        if (!self->trial.values[i] || held->versions[i] != self->trial.versions[i])
            TRY(rig_load(&held->rig, &self->trial, i, error));
        held->versions[i] = self->trial.versions[i];
    }
    return ASSAY_OK;
}

static assay_status examine_all(checker *self, lasting_rig *held, subject *subjects,
                                int subject_count, assay_error *error) {
    bool loaded = false;
    for (subject *next = subjects; next < subjects + subject_count; next++) {
        if (!subject_is_passing(next))
            continue;
        if (!loaded)
            TRY(load_inputs(self, held, error));
        next->verdict.pattern = self->trial.pattern;
        bool is_first = next == subjects && next->verdict.patterns_judged == 0;
        TRY(subject_absorb(next, examine(self, &held->rig, next, error), error));
        if (self->dump_folder && (is_first || next->verdict.fault) &&
            next->verdict.fault != FAULT_DID_NOT_RUN)
            TRY(dump_trial(&self->trial, self->first, self->dump_folder, error));
        verdict_name_pattern(&next->verdict);
        loaded = !next->verdict.fault;
        if (!loaded) // it may have damaged the inputs
            memset(held->versions, 0, sizeof held->versions);
    }
    return ASSAY_OK;
}

static bool any_is_passing(const subject *subjects, int count) {
    for (int i = 0; i < count; i++)
        if (subject_is_passing(&subjects[i]))
            return true;
    return false;
}

static assay_status run_rounds(checker *self, const rounds *rounds, lasting_rig *held,
                               subject *subjects, int subject_count, assay_error *error) {
    for (int i = 0; i < rounds->count && any_is_passing(subjects, subject_count); i++) {
        trial_draw(&self->trial, rounds->patterns[i], self->seed);
        // Guards hide an overrun from a sanitizer, so the last round goes without, once they have
        // held.
        bool is_bare = i > 0 && rounds->patterns[i] == PATTERN_INTEGERS &&
                       !subject_is_users(&subjects[0]) && !rounds_is_bulky(&self->trial);
        if (i == 0 || is_bare) {
            rig_free(&held->rig);
            *held = (lasting_rig){0};
            TRY(rig_new(&held->rig, self->device, &self->layout, i == 0 ? COPY_COUNT : 1, !is_bare,
                        error));
        }
        TRY(examine_all(self, held, subjects, subject_count, error));
    }
    for (int walk = 1; walk <= rounds->walks && any_is_passing(subjects, subject_count); walk++) {
        self->trial.walk = walk;
        trial_draw(&self->trial, PATTERN_OUTLIERS, random_at(self->seed, (uint64_t)walk));
        assay_status status = examine_all(self, held, subjects, subject_count, error);
        self->trial.walk = 0;
        TRY(status);
    }
    return ASSAY_OK;
}

assay_status checker_run(checker *self, subject *subjects, int subject_count, bool thorough,
                         assay_error *error) {
    rounds rounds = rounds_choose(&self->trial, thorough);
    lasting_rig held = {0};
    assay_status status = run_rounds(self, &rounds, &held, subjects, subject_count, error);
    rig_free(&held.rig);
    TRY(status);
    for (subject *next = subjects; next < subjects + subject_count; next++) {
        next->verdict.had_one_input = rounds.count == 1;
        FOR_EACH_OUTPUT (i, self)
            if ((next->verdict.has_nonzero & ~next->verdict.rejects_zeros) >> i & 1)
                verdict_fail_uncheckable(&next->verdict, case_operand_name(&self->test_case, i));
    }
    return ASSAY_OK;
}
