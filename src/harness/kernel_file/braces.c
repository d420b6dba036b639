#include "harness/kernel_file/braces.h"

#include <stdio.h>

// As FILE(7) or FILE:7:, which are the two forms that compilers have.
static bool names_line(const char *message, const char *path, int number) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char bracketed[32], between_colons[32];
    snprintf(bracketed, sizeof bracketed, "(%d): error", number);
    snprintf(between_colons, sizeof between_colons, ":%d:", number);
    for (const char *next = strstr(message, name); next; next = strstr(next + 1, name))
        if (strncmp(next + strlen(name), bracketed, strlen(bracketed)) == 0 ||
            strncmp(next + strlen(name), between_colons, strlen(between_colons)) == 0)
            return true;
    return false;
}

const char *braces_note(const kernel_case *self, const char *message) {
    const kernel_file *file = self->file;
    const char *line = file->language->has_double_braces ? file->source : "";
    for (int number = 1; *line; number++) {
        size_t length = strcspn(line, "\n");
        const char *expanded = text_string(&self->source.text);
        if (memmem(line, length, "{{", 2) && names_line(message, file->source_path, number) &&
            !memmem(expanded, self->source.text.length, line, length))
            return "\nnote: {{NAME}} on that line became the value of NAME, as a template's tag; "
                   "for C's own braces, write { {NAME} }";
        line += length + (line[length] != 0);
    }
    return "";
}
