// Checking subjects on a case. docs/checking.md says what each step defends against.
#pragma once

#include "harness/check/rig.h"
#include "harness/check/subject.h"

// A case being checked on a device. Its parts point to each other, so it must not be moved.
typedef struct checker {
    assay_device *device;
    uint64_t seed;
    test_case test_case;
    case_layout layout;
    trial trial;
    float *first[OP_MAX_OPERANDS], *later[OP_MAX_OPERANDS]; // the outputs of two runs
    const char *dump_folder; // NULL, or where to write the first run, and then any that fails
} checker;

// Lays a case out for a device, and fails if the device or the host lacks the memory to check it.
assay_status checker_validate(const assay_device *device, const test_case *test_case,
                              case_layout *layout, assay_error *error);

// `team` runs the reference. Free the checker even after a failure.
assay_status checker_new(checker *self, assay_device *device, team *team,
                         const test_case *test_case, uint64_t seed, assay_error *error);
void checker_free(checker *self);

// Gives a subject the math and the refusal that it has on this case. If `may_go_fast`, one that
// rounds is called with math=fast unless the case says otherwise.
subject checker_admit(const checker *self, subject candidate, bool may_go_fast);

// The same for one of the library's own variants.
subject checker_subject(const checker *self, const variant *variant, bool may_go_fast);

// Checks each subject that takes the case: on the case's own pattern and on integers, and if
// `thorough` on every pattern (see rounds.h). A fault goes in its verdict; an error is a failure of
// the checker.
assay_status checker_run(checker *self, subject *subjects, int subject_count, bool thorough,
                         assay_error *error);

// Judges the outputs that a copy on `rig` holds now. It was loaded from the checker's trial.
assay_status checker_judge_copy(checker *self, rig *rig, int copy, subject *subject,
                                assay_error *error);

// A kernel that fails to compile or faults is the subject's failure, which this records; any other
// status is passed on.
assay_status subject_absorb(subject *self, assay_status status, const assay_error *error);
