// Which variant a device runs when none is named: the one in a tuning record, else the first in the
// best-first list that accepts.
#pragma once

#include "runtime/backend.h"

// What a record is filed under: "matmul x=f32[1,8,96] w=q4_0[1,33,96]:packed out=f32[1,8,33]".
typedef struct problem_key {
    char string[1536];
} problem_key;

problem_key problem_key_of(const problem *problem);

// Whether tuning may run `other` in place of `usual`. It must give the same bits, since the
// promises about them hold between calls that have a record and calls that have none.
bool variant_can_replace(const variant *other, const variant *usual, const problem *problem);

// Why the device will not choose a variant that has planned the problem; NULL if it may.
const char *device_distrust(const assay_device *self, const variant *variant,
                            const problem *problem, const plan *plan);

// NULL if no variant accepts. A record that cannot be followed is passed over.
const variant *device_choose(const assay_device *self, const problem *problem, plan *plan);

// The variant that a part of a lowered call must have, given that of the whole; NULL if the device
// is to choose. It may overwrite `spare`.
const variant *variant_for_part(const assay_device *self, const lowering *parts,
                                const problem *part, const variant *core, bool is_forced,
                                plan *spare);

// Plans the steps that a batch would record for a problem with this variant, and records nothing.
typedef void step_visitor(const step *step, void *user);
void device_visit_steps(const assay_device *self, const problem *problem, const variant *forced,
                        step_visitor *visit, void *user);
