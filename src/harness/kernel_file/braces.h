// In C, `S s = {{n}};` may be a template's tag or two pairs of braces. It is taken for a tag.
#pragma once

#include "harness/kernel_file/case.h"

// If a compiler's message is about a line that had such a tag, says so and how to keep the braces.
// Otherwise gives "".
const char *braces_note(const kernel_case *self, const char *message);
