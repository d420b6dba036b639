// Finding one's way in WGSL whose comments have been blanked, without parsing it.
#pragma once

#include "base/expression.h"

// Moves past the next `word` that is not part of a longer one.
bool wgsl_seek(expression_reader *reader, const char *word);

// Where the declaration that holds `inside` begins, its attributes included.
const char *wgsl_declaration_start(const char *code, const char *inside);

// The bracket that closes the one before `inside`, or else the end of the code.
const char *wgsl_closing(const char *inside);

// Where the members of the struct of this name begin; NULL if there is none.
const char *wgsl_struct_members(const char *code, const char *name);

// wgsl_memory.c: the workgroup memory that an entry uses, or the first one if `entry` is empty.
// Here the comments may still be in the source.
int64_t wgsl_workgroup_bytes(const char *source, const char *entry);
