// From the command line to the harness, for `check`, `bench` and `tune`.
#pragma once

#include "cli.h"
#include "harness/session/session.h"

// Fills in the session's options, starts it, and guards its outputs. The caller has set its mode,
// its purpose and its observer. Finish the session even after a failure.
assay_status session_start_as_asked(session *self, const options *options, assay_error *error);

// The running program, wherever it was started from. `name` is argv[0], the last resort.
const char *this_program(const char *name);

// An observer that prints notices, and nothing else.
void print_notice(const session_event *event, void *user);
