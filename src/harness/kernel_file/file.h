// A user's kernel file: its source, and the `//@` lines that say how to run and check it.
// docs/kernel-files.md is the manual.
#pragma once

#include <limits.h>

#include "base/expression.h"
#include "runtime/language.h"

enum {
    KERNEL_FILE_MAX_BYTES = 1 << 20,
    KERNEL_FILE_MAX_LINES = 256, // of those that begin with //@
    KERNEL_FILE_MAX_POINTS = 4096,
    POINT_MAX_NAMES = 32,
};

typedef struct directive {
    int line;
    char keyword[VALUE_WORD_BYTES];
    char *rest;
} directive;

typedef struct kernel_file {
    const char *path; // as typed
    char source_path[PATH_MAX];
    char *source;
    const backend *backend; // whose language it is in; NULL for Python
    const language *language;
    int directive_count;
    directive directives[KERNEL_FILE_MAX_LINES];
} kernel_file;

// The ending of a file that has only `//@` lines, one of which names the source.
#define KERNEL_LINES_ENDING ".assay"

// Whether a word of the command line names a kernel file, by its ending.
bool is_kernel_file(const char *path);

// `path` must outlive `self`. Close it even after a failure.
assay_status kernel_file_open(kernel_file *self, const char *path, assay_error *error);
void kernel_file_close(kernel_file *self);

static inline bool kernel_file_is_python(const kernel_file *self) {
    return !self->backend;
}

// The endings of kernel files, for a message. `last` may be NULL.
words kernel_file_endings(const char *last);

// The first line with this keyword; NULL if there is none.
const directive *kernel_file_find(const kernel_file *self, const char *keyword);
const directive *kernel_file_find_nth(const kernel_file *self, const char *keyword, int skipped);

// The line to blame if the kernel's arguments do not match: `args`, `params` or the first tensor.
const directive *kernel_file_arguments(const kernel_file *self);

// The same for any mismatch that a compiled kernel shows, which may be of its name or its
// constants.
const directive *kernel_file_culprit(const kernel_file *self, const char *message);

// Puts "PATH:LINE: " in front of a failure, as error_context does.
assay_status kernel_file_blame(const kernel_file *self, const directive *line, assay_status status,
                               assay_error *error);

// Resolves `length` bytes of a path that is relative to the file.
void kernel_file_resolve(const kernel_file *self, const char *relative, size_t length,
                         char path[PATH_MAX]);

// ---- points.c ----

// One value for each name on a `case` line and on the `tune` lines.
typedef struct kernel_point {
    int count;
    variable variables[POINT_MAX_NAMES];
    uint32_t tuned;      // a bit for each variable that comes from a `tune` line
    bool is_from_record; // those variables have the values that `assay tune` found
} kernel_point;

typedef struct point_list {
    kernel_point *points; // to be freed
    int count;
} point_list;

// Appends the file's cases. `settings` such as "rows=1,8" override its values. Each `tune` name
// takes its first value, or with `every_tuning` each in turn, varying faster than the cases.
assay_status kernel_file_points(const kernel_file *self, const char *const *settings,
                                int setting_count, bool every_tuning, point_list *list,
                                assay_error *error);
