// Running the `assay` command, which is at $ASSAY_COMMAND, as a user would.
#pragma once

#include <jansson.h>

#include "support/temporary.h"
#include "support/testing.h"

// Give these to cmocka_run_group_tests. Commands run in a new folder, which is each test's *state,
// and keep their tuning records in tuning/ there. $PROJECT is the checkout.
int command_setup(void **state);
int command_teardown(void **state);

// Valid until the next command.
typedef struct outcome {
    int status;
    const char *output, *errors;
} outcome;

// Runs a line of shell, in which `assay` is the command under test.
outcome run_shell(const char *line);

// The line must succeed. Returns its standard output.
const char *run_passing(const char *line);

// The line must exit with `status`, and say why in one line that contains `cause`.
void run_refused(const char *line, int status, const char *cause);

// Runs `assay ARGUMENTS --device cpu --json -`, which must exit with `status`. The document is
// valid until the next call.
json_t *run_for_json(const char *arguments, int status);

// The value at a path such as "results.0.case.m", which must exist and be of the right kind.
json_t *field(json_t *root, const char *path);
double number_field(json_t *root, const char *path);
const char *string_field(json_t *root, const char *path);

#define ASSERT_CONTAINS(string, part) assert_contains_at(__FILE__, __LINE__, string, part)
void assert_contains_at(const char *file, int line, const char *string, const char *part);
