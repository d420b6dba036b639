// The declarations at the top level of WGSL whose comments have been blanked, and their types.
#pragma once

#include "backends/webgpu/language/scan.h"

enum { WGSL_MOST_DEPTH = 32 }; // of types within types, and of aliases

typedef enum wgsl_keyword {
    WGSL_CONSTANT,
    WGSL_OVERRIDE,
    WGSL_ALIAS,
    WGSL_STRUCT,
    WGSL_FUNCTION,
    WGSL_VARIABLE,
    WGSL_OTHER,
} wgsl_keyword;

// What cannot be worked out has no bytes.
typedef struct wgsl_extent {
    int64_t bytes, alignment;
} wgsl_extent;

// Each is worked out once, which also ends a definition that goes round in a circle.
typedef struct wgsl_declaration {
    char name[VALUE_WORD_BYTES]; // first, since it is the key
    wgsl_keyword keyword;
    const char *rest; // after the name
    bool is_workgroup, is_visited;
    bool is_reached;                // see wgsl_reach
    struct wgsl_declaration *queue; // of those that are reached
    wgsl_extent extent;             // of a type
    int64_t number;                 // of a constant; negative if it is unknown
} wgsl_declaration;

typedef struct wgsl_module {
    const char *code;
    wgsl_declaration *declarations; // sorted by name; to be freed
    int count, depth;
} wgsl_module;

assay_status wgsl_module_read(wgsl_module *self, const char *code, assay_error *error);

// NULL if nothing has this name.
wgsl_declaration *wgsl_find(const wgsl_module *self, const char *name);

// The entry of this name, or the first if it is empty; NULL if there is none.
wgsl_declaration *wgsl_find_entry(const wgsl_module *self, const char *name);

// Marks the functions and variables that an entry uses, however indirectly.
void wgsl_reach(wgsl_module *self, wgsl_declaration *entry);

// The integer in an attribute; negative if it cannot be worked out.
int64_t wgsl_evaluate_argument(wgsl_module *self, const char *inside);

// Where a variable's type begins; NULL if it states none.
const char *wgsl_type_of(const wgsl_declaration *variable);

// A type, once its aliases have been followed.
typedef struct wgsl_type {
    const char *begin;
    const char *members;          // of a struct, or else NULL
    const char *element, *length; // of an array, or else NULL; a runtime-sized one has no length
    bool is_atomic;
} wgsl_type;

wgsl_type wgsl_read_type(const wgsl_module *self, const char *type);

// Lays a type out by WGSL's rules.
wgsl_extent wgsl_measure(wgsl_module *self, const char *type);

// Adds a member to those before it in a struct, and gives its offset.
int64_t wgsl_place_member(wgsl_module *self, const wgsl_member *member, wgsl_extent *all);
