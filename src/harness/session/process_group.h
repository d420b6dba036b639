#pragma once

#include <sys/types.h>

#include "base/error.h"

// A process group whose members, and all that they start, cannot outlive this process, even if that
// is killed.
typedef struct process_group {
    pid_t id;
    int lifeline;
} process_group;

assay_status process_group_start(process_group *self, assay_error *error);
void process_group_end(process_group *self); // kills what is left of it
