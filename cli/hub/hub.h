// Models by their names on Hugging Face.
#pragma once

#include <limits.h>

#include "base/error.h"

// The path of `model`. That is itself, unless it is `owner/name[:TYPE]` and no file: then the model
// is found in the Hugging Face cache, or downloaded there.
assay_status hub_locate(const char *model, char path[PATH_MAX], assay_error *error);
