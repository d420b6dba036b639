// No output may replace an input, another output, or a file of another kind.
#pragma once

#include "cli.h"
#include "harness/session/session.h"

// For all that the command line names. Every command passes through this before it starts.
assay_status guard_command(const command *command, const options *options, assay_error *error);

// For what only the cases show: the files that kernel files pull in, and those of --dump.
assay_status guard_session(const session *session, const options *options, assay_error *error);
