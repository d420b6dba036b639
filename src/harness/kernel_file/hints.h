// Failures of a kernel file whose cause lies in the device.
#pragma once

#include "base/team.h"
#include "harness/check/verdict.h"
#include "harness/kernel_file/case.h"

// Looks into a verdict that `seed` gave, by running changed copies of the kernel, and adds what it
// finds: an assumed size of subgroups, or the software driver's limit on loops.
//
// Returns true if it has instead unrolled the case's loops to fit that limit, and the case is to be
// run again. It does so only once.
bool kernel_case_explain(kernel_case *self, team *team, uint64_t seed, verdict *verdict);
