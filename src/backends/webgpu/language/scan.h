// Finding one's way in WGSL whose comments have been blanked, without parsing it.
#pragma once

#include "base/expression.h"
#include "base/text.h"

// Moves past the next `word` that is not part of a longer one.
bool wgsl_seek(expression_reader *reader, const char *word);

// Where the declaration that holds `inside` begins, its attributes included.
const char *wgsl_declaration_start(const char *code, const char *inside);

// The bracket that closes the one before `inside`, or else the end of the code.
const char *wgsl_closing(const char *inside);

// Where the members of the struct of this name begin; NULL if there is none.
const char *wgsl_struct_members(const char *code, const char *name);

// A parameter of a function, or a member of a struct.
typedef struct wgsl_member {
    char name[VALUE_WORD_BYTES], builtin[VALUE_WORD_BYTES];
    const char *type;
    const char *size, *align; // what is in those attributes; NULL without them
} wgsl_member;

// Reads one, and the comma after it. False at the end of the list.
bool wgsl_read_member(expression_reader *reader, wgsl_member *self);

// Where the type or template argument that begins at `next` ends.
const char *wgsl_argument_end(const char *next);

// Appends a vec3u of what is in @workgroup_size(...), and gives how many numbers that has.
int wgsl_add_workgroup_size(text *out, const char *inside);

// Appends the code [begin, end) on one line.
void wgsl_add_on_one_line(text *out, const char *begin, const char *end);

// Code that is being copied with changes, from its start to its end.
typedef struct wgsl_editor {
    const char *copied;
    text out;
} wgsl_editor;

// Copies the code up to `place`, and gives the text to which to add what goes there.
text *wgsl_edit_at(wgsl_editor *self, const char *place);

// Leaves out the code up to `end`, but for its newlines, so that every line keeps its number.
void wgsl_edit_skip(wgsl_editor *self, const char *end);

// Copies the rest, and replaces `code` with the result.
assay_status wgsl_edit_finish(wgsl_editor *self, text *code, assay_error *error);

// module.c: the workgroup memory that an entry uses, or the first one if `entry` is empty.
// Here the comments may still be in the source.
int64_t wgsl_workgroup_bytes(const char *source, const char *entry);
