#include "harness/check/chain.h"

#include <string.h>

#include "ops/problem.h"

chain chain_of_one(checker *checker) {
    return (chain){checker->device, 1, {{checker}}};
}

double chain_bytes(const chain *self) {
    double bytes = 0;
    for (int i = 0; i < self->count; i++) {
        const checker *checker = self->links[i].checker;
        bytes +=
            problem_bytes_on(&checker->layout.problem, (const float *const *)checker->trial.values);
    }
    return bytes;
}

int64_t chain_copy_bytes(const chain *self) {
    int64_t bytes = 0;
    for (int i = 0; i < self->count; i++)
        bytes += rig_copy_bytes(&self->links[i].checker->layout);
    return bytes;
}

bool chain_works_in_place(const chain *self) {
    for (int i = 0; i < self->count; i++) {
        const test_case *test_case = &self->links[i].checker->test_case;
        FOR_EACH (operand, test_case->op->operands)
            if (test_case->in_place == operand || case_is_prefilled(test_case, operand) ||
                operand_is(test_case->op, operand, OPERAND_STATE) ||
                (test_case->op->prepare_reference &&
                 operand_is(test_case->op, operand, OPERAND_UPDATED)))
                return true;
    }
    return false;
}

assay_status chain_place(chain *self, int copies, assay_error *error) {
    self->copies = copies;
    for (chain_link *link = self->links; link < self->links + self->count; link++) {
        TRY(rig_new(&link->rig, self->device, &link->checker->layout, copies, true, error));
        for (int i = 0; i < link->wiring.count; i++) { // these live in another link's memory
            rig_slots *unused = &link->rig.slots[link->wiring.wires[i].input];
            assay_buffer_free(unused->buffer);
            unused->buffer = NULL;
        }
    }
    return ASSAY_OK;
}

void chain_release(chain *self) {
    for (int i = 0; i < self->count; i++)
        rig_free(&self->links[i].rig);
}

void chain_draw(chain *self, bool fresh) {
    for (int i = 0; i < self->count; i++) {
        checker *checker = self->links[i].checker;
        trial_draw(&checker->trial, checker->test_case.pattern,
                   fresh ? ~checker->seed : checker->seed);
    }
}

assay_status chain_load(chain *self, bool only_written, assay_error *error) {
    for (chain_link *link = self->links; link < self->links + self->count; link++)
        FOR_EACH (i, link->checker->test_case.op->operands)
            if (!only_written || rig_is_written(&link->rig, i))
                TRY(rig_load(&link->rig, &link->checker->trial, i, error));
    return ASSAY_OK;
}

void chain_record(chain *self, assay_batch *batch, int copy, const subject *subject) {
    for (chain_link *link = self->links; link < self->links + self->count; link++) {
        op_call call = rig_call(&link->rig, copy);
        call.math = subject->math;
        call.label = link->label;
        for (int i = 0; i < link->wiring.count; i++) {
            wire next = link->wiring.wires[i];
            probe_range from = rig_range(&self->links[next.from_link].rig, next.from_operand, copy);
            call.tensors[next.input].buffer = from.buffer;
            call.tensors[next.input].offset = (size_t)from.offset;
        }
        if (batch_add_call(batch, &call, self->count == 1 ? subject->variant : NULL) == ASSAY_OK)
            link->variant = batch_last_variant(batch);
    }
}

// Gives a link's reference the values that its wires carried.
static void follow_wires(const chain *self, const chain_link *link) {
    for (int i = 0; i < link->wiring.count; i++) {
        wire next = link->wiring.wires[i];
        const checker *from = self->links[next.from_link].checker;
        const float *written = from->first[next.from_operand];
        memcpy(link->checker->trial.values[next.input],
               written ? written : from->trial.values[next.from_operand],
               (size_t)view_count(&link->checker->layout.plain[next.input]) * sizeof(float));
    }
}

static void name_link(const chain_link *link, verdict *verdict) {
    char message[sizeof verdict->message] = "";
    string_append(message, sizeof message, "%s (%s/%s): %s", link->label,
                  link->checker->test_case.op->name, link->variant->name, verdict->message);
    memcpy(verdict->message, message, sizeof message);
}

assay_status chain_judge(chain *self, int copy, subject *subject, assay_error *error) {
    int patterns_judged = subject->verdict.patterns_judged;
    for (chain_link *link = self->links; link < self->links + self->count; link++) {
        follow_wires(self, link);
        struct subject own = *subject;
        // A single case has rivals, and any of them may have been recorded last.
        if (self->count > 1)
            own.variant = link->variant;
        own.verdict.patterns_judged = patterns_judged; // all the links make one pattern
        TRY(checker_judge_copy(link->checker, &link->rig, copy, &own, error));
        subject->verdict = own.verdict;
        if (subject->verdict.fault && link->label)
            name_link(link, &subject->verdict);
        if (subject->verdict.fault)
            break;
    }
    return ASSAY_OK;
}
