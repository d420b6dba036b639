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

// Refuses a list such as "1,024" or "16,384", whose comma may be a thousands separator. Only the
// digits and commas at the start of `list` are looked at.
assay_status check_commas(const char *list, assay_error *error);
