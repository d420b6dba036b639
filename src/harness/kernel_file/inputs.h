// The files that a kernel file names, for those who must not write over them.
#pragma once

#include "harness/kernel_file/case.h"

// Visits the file itself, its source, its reference's files and those of its tensors.
void kernel_case_visit_inputs(const kernel_case *self, void visit(const char *path, void *user),
                              void *user);
