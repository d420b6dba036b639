// What each system does its own way, for a command that starts itself again.
#pragma once

#include <limits.h>

// The running program, wherever it was started from. `name` is argv[0], the last resort.
const char *process_program(const char *name, char path[PATH_MAX]);

// Has this process killed when its parent ends.
void process_end_with_parent(void);
