// A kernel file's points in the tuning records.
#pragma once

#include "harness/kernel_file/file.h"
#include "runtime/records.h"

// Appends what a point's case is filed under: "file 5d1c90e2a7b34f68 rows=3 dim=1001". The hash is
// of the file's contents, so a record follows a file that moves, and lapses when the file changes.
void kernel_point_key(const kernel_file *file, const kernel_point *point, text *out);
enum { KERNEL_KEY_HASH_LENGTH = sizeof "file 5d1c90e2a7b34f68" - 1 };

// Appends its `tune` values, as a record holds them: "BLOCK=128 UNROLL=4".
void kernel_point_tuning(const kernel_point *point, text *out);

// Gives a point the `tune` values that the records have for its case, unless one of `settings` sets
// a `tune` name: a winner is only known to pass as a whole.
assay_status kernel_point_follow_record(const kernel_file *file, const records *records,
                                        const char *const *settings, int setting_count,
                                        kernel_point *point, assay_error *error);
