// The order in which a task is checked.
#include <math.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "harness/check/checker.h"
#include "harness/task/parts.h"

// The first warms up. The others have new values at the same addresses, which arrive late.
enum { OWN_ROUNDS = 3 };

assay_status task_select(bridge *python, int index, task_outcome *outcome, assay_error *error) {
    bridge_begin_case(python);
    *outcome = (task_outcome){0};
    TRY(bridge_ask(python, "select", json_pack("{si}", "index", index), error));
    outcome->case_count = (int)bridge_number(python, "count");
    outcome->math = bridge_flag(python, "is_fast") ? ASSAY_MATH_FAST : ASSAY_MATH_EXACT;
    string_append(outcome->problem, sizeof outcome->problem, "%s", bridge_text(python, "problem"));
    string_append(outcome->theirs.benchmark, sizeof outcome->theirs.benchmark, "%s",
                  bridge_text(python, "benchmark"));
    json_t *labels = json_object_get(python->answer, "labels");
    for (size_t i = 0; i < json_array_size(labels) && i < TASK_MAX_LABELS; i++) {
        const char *name = "", *value = "";
        int is_number = 0;
        json_unpack(json_array_get(labels, i), "[ssb]", &name, &value, &is_number);
        setting *label = &outcome->labels[outcome->label_count++];
        string_append(label->name, sizeof label->name, "%s", name);
        string_append(label->value, sizeof label->value, "%s", value);
        label->is_number = is_number;
    }
    return ASSAY_OK;
}

// Below 2^32, which NumPy asks of a seed.
json_int_t task_next_seed(task *self) {
    return (json_int_t)(random_at(self->runner->seed, self->draws++) >> 33);
}

// A value may be off as a float32 sum of that many terms is. Where the problem has 16-bit floats,
// or the case says math=fast, it may also have been rounded to those a few times on its way.
static void choose_bound(task *self, double terms, double roundoff) {
    const arithmetic any_sum = {.is_users = true};
    double summing = summing_error(terms, any_sum) + 16 * F32_ROUNDOFF;
    if (self->outcome->math == ASSAY_MATH_FAST)
        roundoff = fmax(roundoff, format_bf16.unit_roundoff);
    self->is_narrow = roundoff > F32_ROUNDOFF;
    self->share = self->is_narrow ? summing + 3 * roundoff : summing * roundoff / F32_ROUNDOFF;
    self->reach = self->is_narrow ? 2 * roundoff : self->share;
}

// Work that does not wait for the stream reads the inputs of the round before.
assay_status task_call(task *self, assay_error *error) {
    TRY(bridge_ask(self->python, "prepare", json_object(), error));
    assay_batch *hold = batch_new(self->runner->device, LAUNCH_DIRECT);
    bridge_add_hold(self->runner->device, hold, LATE_INPUTS_HOLD_US);
    assay_status status = assay_batch_submit(hold, error);
    if (status == ASSAY_OK)
        status = bridge_ask(self->python, "call_function", json_object(), error);
    assay_batch_free(hold);
    return status;
}

static assay_status ask_theirs(task *self, assay_error *error) {
    their_verdict *theirs = &self->outcome->theirs;
    if (!*theirs->benchmark || theirs->status == THEIRS_FAIL)
        return ASSAY_OK;
    TRY(bridge_ask(self->python, "their_verdict", json_object(), error));
    if (!bridge_flag(self->python, "is_known"))
        return ASSAY_OK;
    string_append(theirs->message, sizeof theirs->message, "%s", bridge_text(self->python, "why"));
    theirs->status = *theirs->message ? THEIRS_FAIL : THEIRS_PASS;
    return ASSAY_OK;
}

// The function goes first, so that the right answer is nowhere in memory while it runs. If it gave
// results in spite of a fault, the benchmark's own rule is still applied to them.
static assay_status run_own_round(task *self, assay_error *error) {
    TRY(bridge_ask(self->python, "draw", json_pack("{sI}", "seed", task_next_seed(self)), error));
    TRY(subject_absorb(&self->subject, task_call(self, error), error));
    if (self->subject.verdict.fault == FAULT_DID_NOT_RUN) {
        self->outcome->theirs.status = *self->outcome->theirs.benchmark ? THEIRS_FAIL : 0;
        return ASSAY_OK;
    }
    TRY(bridge_ask(self->python, "call_reference", json_object(), error));
    TRY(ask_theirs(self, error));
    return self->subject.verdict.fault ? ASSAY_OK : task_judge(self, INPUTS_OWN, error);
}

static assay_status run_rounds(task *self, const json_t *facts, assay_error *error) {
    verdict *verdict = &self->subject.verdict;
    for (int i = 0; i < OWN_ROUNDS && !verdict->fault; i++)
        TRY(run_own_round(self, error));
    if (!verdict->fault)
        TRY(bridge_ask(self->python, "note_fixed_constants", json_object(), error));
    if (!verdict->fault)
        TRY(bridge_ask(self->python, "check_reference", json_object(), error));
    if (!self->rejects_zeros)
        verdict_fail(verdict, FAULT_UNCHECKABLE,
                     self->has_nonzero ? "the reference's results are no larger than its own "
                                         "rounding errors, so an output of zeros would pass"
                                       : "the reference gives no finite result but zero, so an "
                                         "output of zeros would pass");
    // A pattern may yet trip an assertion that leaves a GPU unusable, so those come last.
    if (!verdict->fault && self->runner->mode == RUN_BENCH &&
        json_is_true(json_object_get(facts, "is_timed")))
        TRY(task_time(self, error));
    return verdict->fault ? ASSAY_OK : task_try_patterns(self, facts, error);
}

static double fact(const json_t *facts, const char *name) {
    return json_number_value(json_object_get(facts, name));
}

// Many a bug is as small as a rounding on one set of inputs, so only a whole check can tell.
static bool passes_with_fast_math(const task *self, const json_t *facts) {
    runner checking = *self->runner;
    checking.mode = RUN_CHECK;
    task_outcome outcome = {.math = ASSAY_MATH_FAST};
    task again = {
        .runner = &checking,
        .python = self->python,
        .outcome = &outcome,
        .subject = {.kind = SUBJECT_KERNEL, .python = self->python},
        .draws = self->draws,
        .output_count = self->output_count,
    };
    choose_bound(&again, fact(facts, "terms"), fact(facts, "roundoff"));
    char notes[sizeof self->python->notes];
    memcpy(notes, self->python->notes, sizeof notes);
    assay_error ignored;
    assay_status status = run_rounds(&again, facts, &ignored);
    memcpy(self->python->notes, notes, sizeof notes);
    return status == ASSAY_OK && !again.subject.verdict.fault;
}

static assay_status examine(task *self, assay_error *error) {
    bridge *python = self->python;
    json_t *arguments = json_pack("{sI sb}", "seed", task_next_seed(self), "counts_flops",
                                  self->runner->mode == RUN_BENCH);
    TRY(bridge_ask(python, "rehearse", arguments, error));
    choose_bound(self, bridge_number(python, "terms"), bridge_number(python, "roundoff"));
    self->output_count = (int)bridge_number(python, "outputs");
    self->outcome->bytes = bridge_number(python, "bytes");
    self->outcome->flops = bridge_number(python, "flops");
    self->subject.verdict.had_one_input = !bridge_flag(python, "varies");
    json_t *facts = json_incref(python->answer);
    assay_status status = run_rounds(self, facts, error);
    verdict *verdict = &self->subject.verdict;
    if (status == ASSAY_OK && self->seems_rounded && !verdict->after_timing &&
        json_is_true(json_object_get(facts, "has_products")) && passes_with_fast_math(self, facts))
        string_append(verdict->message, sizeof verdict->message,
                      "; TF32 or 16-bit products err so, and it passes with math=fast");
    json_decref(facts);
    // A reference that ran before the function did, and fails after it, was broken by it.
    return status == ASSAY_ERROR_FILE ? ASSAY_ERROR_DEVICE : status;
}

assay_status task_run(const runner *runner, bridge *python, task_outcome *outcome,
                      assay_error *error) {
    task self = {
        .runner = runner,
        .python = python,
        .outcome = outcome,
        .subject = {.kind = SUBJECT_KERNEL, .python = python},
    };
    assay_status status = subject_absorb(&self.subject, examine(&self, error), error);
    bool is_untried = status == ASSAY_ERROR_FILE || status == ASSAY_ERROR_MEMORY ||
                      status == ASSAY_ERROR_UNSUPPORTED;
    if (is_untried && !self.subject.verdict.fault)
        string_append(outcome->skipped, sizeof outcome->skipped, "%s", error->message);
    outcome->verdict = self.subject.verdict;
    outcome->verdict.culprit.operand = NULL;
    memcpy(outcome->verdict.notes, python->notes, sizeof python->notes);
    if (outcome->verdict.fault || is_untried) {
        outcome->timing.sample_count = 0;
        outcome->reference_us = 0;
    }
    return is_untried ? ASSAY_OK : status;
}
