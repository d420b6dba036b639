// What `assay tune` has found on a device: a text file of keys and values. The library only reads
// it, and docs/tuning.md gives the format.
#pragma once

#include <limits.h>

#include "base/error.h"

enum { RECORDS_VERSION = 1 };
#define RECORDS_HEADING "assay tuning records "

// Neither string is empty, or has a control character.
typedef struct tuning_record {
    const char *key, *value;
} tuning_record;

typedef struct records {
    char path[PATH_MAX];    // empty for no records
    char *contents;         // which the entries point into
    tuning_record *entries; // sorted by key
    int count;
} records;

// Sets the path: a file named after the device's model, in `folder` if that is not NULL, else in
// $ASSAY_TUNING, else in the user's data folder.
void records_locate(records *self, const char *folder, const assay_device_info *device);

// Reads the file anew. One that is missing has no records, and after a failure there are none.
assay_status records_load(records *self, assay_error *error);
void records_free(records *self);

// The key's value, or NULL.
const char *records_find(const records *self, const char *key);
