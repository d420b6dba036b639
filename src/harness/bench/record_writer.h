// Changing a device's tuning records. A file that cannot be read is never replaced.
#pragma once

#include "runtime/records.h"

// Fails now if a change would, before time is spent on a search.
assay_status records_check_writable(records *self, assay_error *error);

// Sets each key, or removes it if the value is NULL, in one step. What other processes have written
// since the records were loaded is kept, and is in `self` afterwards.
assay_status records_change(records *self, const tuning_record *changes, int count,
                            assay_error *error);
