// The child that runs Python files and solutions. It is the user's Python, which loads the shared
// harness library, imports python/assay/_harness from the copy inside that, and then serves the
// parent as `assay __worker` would. So the checker, the timer and the user's code share a process,
// and Python needs nothing installed but what that code imports.
#pragma once

#include "base/error.h"

enum { PYTHON_CHILD_ARGUMENTS = 5 };

// The command line that starts it, ended by NULL.
assay_status python_child_command(const char *python, const char *arguments[PYTHON_CHILD_ARGUMENTS],
                                  assay_error *error);
