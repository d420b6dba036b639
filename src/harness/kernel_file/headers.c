// A source's own headers, which may hold most of its code.
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "harness/kernel_file/lines.h"

enum { MOST_DEPTH = 16, MOST_BYTES = 4 * KERNEL_FILE_MAX_BYTES };

typedef struct gathering {
    const char *options;
    text *out;
    text seen; // paths, each between newlines
} gathering;

static void add_code(gathering *self, const char *code, const char *path, int depth);

// Returns whether the folder has it.
static bool add_header(gathering *self, const char *folder, int length, const char *name,
                       int depth) {
    char path[PATH_MAX] = "", real[PATH_MAX], line[PATH_MAX + 2];
    string_append(path, sizeof path, "%.*s/%s", length, folder, name);
    mapped_file file;
    if (!realpath(*name == '/' ? name : path, real) || file_map(real, &file, NULL) != ASSAY_OK)
        return false;
    snprintf(line, sizeof line, "\n%s\n", real);
    if (file.data && !strstr(text_string(&self->seen), line) &&
        self->out->length + file.bytes < MOST_BYTES) {
        text_add(&self->seen, "%s", line);
        char *code = strndup((const char *)file.data, file.bytes);
        if (code)
            add_code(self, code, real, depth + 1);
        free(code);
    }
    file_unmap(&file);
    return true;
}

static void add_code(gathering *self, const char *code, const char *path, int depth) {
    text_add(self->out, "%s\n", code);
    const char *slash = strrchr(path, '/');
    for (const char *next = code; depth < MOST_DEPTH && (next = strstr(next, "include"));) {
        next += strlen("include");
        next += strspn(next, " \t");
        if (*next != '"')
            continue;
        char name[256] = "";
        string_append(name, sizeof name, "%.*s", (int)strcspn(next + 1, "\"\n"), next + 1);
        bool found =
            add_header(self, slash ? path : ".", slash ? (int)(slash - path) : 1, name, depth);
        for (const char *option = self->options; *option && !found;
             option += strcspn(option, "\n") + 1)
            found = strncmp(option, "-I", 2) == 0 &&
                    add_header(self, option + 2, (int)strcspn(option + 2, "\n"), name, depth);
    }
}

void add_source_and_headers(const kernel_case *self, text *out) {
    gathering job = {.options = text_string(&self->options), .out = out};
    add_code(&job, text_string(&self->source.text), self->file->source_path, 0);
    text_free(&job.seen);
}
