// A folder for a test's files. Give the first two functions to cmocka_run_group_tests, and each
// test's `*state` is the folder.
#pragma once

#include <stddef.h>

int temporary_setup(void **state);
int temporary_teardown(void **state); // removes the folder and all that is in it

// Returned by value so that it can be an argument: temporary_path(*state, "x.npy").string
typedef struct test_path {
    char string[512];
} test_path;

test_path temporary_path(const char *folder, const char *name);

// Creates or replaces a file in the folder.
test_path temporary_write(const char *folder, const char *name, const void *data, size_t bytes);
test_path temporary_write_text(const char *folder, const char *name, const char *string);
