// Reading words and numbers as people type them.
#pragma once

#include "base/text.h"

// Whether two names differ only in letter case, hyphens and underscores: RMSNorm and rms_norm.
bool spelled_alike(const char *first, const char *second);

// " (did you mean 'NAME'?)" for the name closest to `typed`, or nothing if none is close. `known`
// is a list such as "a, b, c".
words spelling_hint(const char *typed, const char *known);

// Reads 1, true, yes and on, and their opposites, in any letter case.
bool truth_find(const char *typed, bool *truth);

// Refuses lists such as "1,024", "16,384" or "0,05", whose comma may be part of a number.
assay_status check_commas(const char *list, assay_error *error);

// The one number that a list such as "50,257" could be, though it is taken as two; 0 for any other.
int64_t unlikely_number(const char *list);
