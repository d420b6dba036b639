#include "harness/kernel_file/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "harness/kernel_file/lines.h"

static bool is_python(const char *path) {
    return path_has_ending(path, python_language.ending);
}

bool is_kernel_file(const char *path) {
    return backend_for_ending(path) || is_python(path) ||
           path_has_ending(path, KERNEL_LINES_ENDING);
}

words kernel_file_endings(const char *last) {
    words all = {""};
    string_append(all.string, sizeof all.string, "%s, %s", python_language.ending,
                  language_endings(last).string);
    return all;
}

static assay_status copy_text(const char *path, const mapped_file *file, char **result,
                              assay_error *error) {
    if (file->bytes > KERNEL_FILE_MAX_BYTES)
        return FAIL(error, ASSAY_ERROR_FILE, "%s has %s; a kernel file may have 1 MiB", path,
                    bytes_in_words((double)file->bytes).string);
    if (!file->data)
        return FAIL(error, ASSAY_ERROR_FILE, "%s is empty", path);
    if (memchr(file->data, 0, file->bytes))
        return FAIL(error, ASSAY_ERROR_FILE, "%s is not UTF-8 text; save it as that", path);
    char *end = *result = calloc(file->bytes + 1, 1);
    if (!end)
        return FAIL_NO_MEMORY(error);
    for (size_t i = byte_order_mark_bytes(file->data, file->bytes); i < file->bytes; i++)
        if (file->data[i] != '\n' || i == 0 || file->data[i - 1] != '\r')
            *end++ = (char)(file->data[i] == '\r' ? '\n' : file->data[i]);
    return ASSAY_OK;
}

// Without any byte-order mark, and with every line ended by a newline alone.
static assay_status read_text(const char *path, char **result, assay_error *error) {
    mapped_file file;
    TRY(file_map(path, &file, error));
    assay_status status = copy_text(path, &file, result, error);
    file_unmap(&file);
    return status;
}

static assay_status add_directive(kernel_file *self, const char *start, directive *next,
                                  assay_error *error) {
    if (self->directive_count == KERNEL_FILE_MAX_LINES)
        return REFUSE(error, "there may be at most %d //@ lines", KERNEL_FILE_MAX_LINES);
    expression_reader reader = {start};
    if (!expression_take_name(&reader, next->keyword))
        return expression_expected(&reader, "a keyword", error);
    TRY(check_keyword(next->keyword, error));
    reader.next += strspn(reader.next, " \t");
    size_t length = strlen(reader.next);
    const char *comment = is_python(self->path) ? "#" : "//";
    for (size_t i = 1; i < length; i++)
        if (strchr(" \t", reader.next[i - 1]) &&
            strncmp(reader.next + i, comment, strlen(comment)) == 0)
            length = i;
    while (length > 0 && strchr(" \t", reader.next[length - 1]))
        length--;
    next->rest = strndup(reader.next, length);
    if (!next->rest)
        return FAIL_NO_MEMORY(error);
    self->directives[self->directive_count++] = *next;
    return ASSAY_OK;
}

// Each is blanked in the source, so that its templates are not expanded there too.
static assay_status take_directives(kernel_file *self, assay_error *error) {
    char *line = self->source;
    int first_slashes = 0; // beside `#@` lines, those may be in a string of CUDA
    for (directive next = {.line = 1}; *line; next.line++) {
        char *start = line + strspn(line, " \t"), *end = line + strcspn(line, "\n"), ending = *end;
        line = end + (ending != 0);
        *end = 0;
        const char *rest = is_python(self->path)           ? function_directive(start)
                           : strncmp(start, "//@", 3) == 0 ? start + 3
                                                           : NULL;
        if (is_python(self->path) && strncmp(start, "//@", 3) == 0 && !first_slashes)
            first_slashes = next.line;
        if (rest && rest[strspn(rest, " \t")])
            TRY(kernel_file_blame(self, &next, add_directive(self, rest, &next, error), error));
        if (rest)
            memset(start, ' ', (size_t)(end - start));
        *end = ending;
    }
    if (first_slashes && !kernel_file_find(self, "reference"))
        return REFUSE(error, "%s:%d: in Python these lines begin with `#@`, not `//@`", self->path,
                      first_slashes);
    return ASSAY_OK;
}

static assay_status follow_source(kernel_file *self, const directive *line, assay_error *error) {
    kernel_file_resolve(self, line->rest, strlen(line->rest), self->source_path);
    free(self->source);
    self->source = NULL;
    return read_text(self->source_path, &self->source, error);
}

assay_status kernel_file_open(kernel_file *self, const char *path, assay_error *error) {
    *self = (kernel_file){path};
    snprintf(self->source_path, sizeof self->source_path, "%s", path);
    TRY(read_text(path, &self->source, error));
    TRY(take_directives(self, error));
    const directive *source = kernel_file_find(self, "source");
    if (source)
        TRY(kernel_file_blame(self, source, follow_source(self, source, error), error));
    else if (path_has_ending(path, KERNEL_LINES_ENDING))
        return REFUSE(error, "%s:1: a .assay file needs a line `//@ source FILE`", path);
    self->backend = is_python(self->source_path) ? NULL : backend_for_source(self->source_path);
    self->language = self->backend ? self->backend->language : &python_language;
    if (!kernel_file_find(self, "reference") && is_python(path))
        return REFUSE(error,
                      "%s:1: there is no `#@ reference` line, so nothing could be checked; a "
                      "solution needs --problem, and `assay new OP FILE.py` writes a kernel file",
                      path);
    if (!kernel_file_find(self, "reference"))
        return REFUSE(error,
                      "%s:1: there is no `//@ reference` line, so nothing could be checked; "
                      "`assay new OP FILE` writes a file to start from",
                      path);
    return ASSAY_OK;
}

void kernel_file_close(kernel_file *self) {
    for (int i = 0; i < self->directive_count; i++)
        free(self->directives[i].rest);
    free(self->source);
}

const directive *kernel_file_find_nth(const kernel_file *self, const char *keyword, int skipped) {
    for (int i = 0; i < self->directive_count; i++)
        if (strcmp(self->directives[i].keyword, keyword) == 0 && skipped-- == 0)
            return &self->directives[i];
    return NULL;
}

const directive *kernel_file_find(const kernel_file *self, const char *keyword) {
    return kernel_file_find_nth(self, keyword, 0);
}

const directive *kernel_file_arguments(const kernel_file *self) {
    static const char *const keywords[] = {"args", "params", "in", "inout", "out", NULL};
    const directive *found = NULL;
    for (const char *const *next = keywords; *next && !found; next++)
        found = kernel_file_find(self, *next);
    return found;
}

const directive *kernel_file_culprit(const kernel_file *self, const char *message) {
    if (strstr(message, "function constant"))
        return kernel_file_find(self, "constants");
    if (strstr(message, "the setup "))
        return kernel_file_find(self, "setup");
    return strstr(message, "the source has") ? kernel_file_find(self, "entry")
                                             : kernel_file_arguments(self);
}

assay_status kernel_file_blame(const kernel_file *self, const directive *line, assay_status status,
                               assay_error *error) {
    return error_context(error, status, "%s:%d", self->path, line ? line->line : 1);
}

void kernel_file_resolve(const kernel_file *self, const char *relative, size_t length,
                         char path[PATH_MAX]) {
    if (length >= 2 && *relative == '"' && relative[length - 1] == '"')
        relative++, length -= 2;
    const char *slash = strrchr(self->path, '/');
    int folder = slash && *relative != '/' ? (int)(slash - self->path) + 1 : 0;
    snprintf(path, PATH_MAX, "%.*s%.*s", folder, self->path, (int)length, relative);
}
