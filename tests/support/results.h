// tests/data/results.json: a results file of schema 1, with invented times, which every later
// version must still read.
#pragma once

#include <jansson.h>

// command_setup, and then a copy of that file as sample.json in the folder.
int results_setup(void **state);

// The file's contents, to change and then save.
json_t *sample_results(void);

// Writes the document, and frees it.
void save_results(json_t *root, const char *path);
