// Putting a kernel's source together. At run time Metal's compiler has no folders to search, so the
// includes are expanded here, with #line directives that keep its messages true.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "backends/metal/host/host.h"
#include "base/c_locale.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/sizes.h"

extern const embedded_file metal_sources[];

enum { MOST_DEPTH = 64, MOST_SOURCE_MIB = 16 };

typedef struct assembly {
    text *out;
    const char *options; // a user's, each ended by a newline; NULL for our own kernels
    text once;           // the identities of files that need not be expanded again
    uint64_t open_files[MOST_DEPTH];
    int depth;
    int conditions; // #if blocks that are open
} assembly;

typedef struct source_file {
    const char *path, *code;
    uint64_t identity;
    const expansion *template; // that it came from, if any
} source_file;

static bool is_in_word(char letter) {
    return c_isalnum(letter) || letter == '_';
}

bool metal_spells(const char *code, const char *word) {
    for (const char *at = code; (at = strstr(at, word)); at++)
        if ((at == code || !is_in_word(at[-1])) && !is_in_word(at[strlen(word)]))
            return true;
    return false;
}

// What follows `#NAME` in a line; NULL if it is not that directive.
static const char *past_directive(const char *line, const char *name) {
    line += strspn(line, " \t");
    if (*line != '#')
        return NULL;
    line += 1 + strspn(line + 1, " \t");
    size_t length = strlen(name);
    if (strncmp(line, name, length) != 0)
        return NULL;
    return line + length + strspn(line + length, " \t");
}

static bool is_pragma_once(const char *line) {
    const char *rest = past_directive(line, "pragma");
    return rest && strncmp(rest, "once", 4) == 0;
}

static const char *next_line(const char *line) {
    line += strcspn(line, "\n");
    return line + (*line != 0);
}

static void add_origin(text *out, source_line origin) {
    text_add(out, "#line %d \"", origin.number);
    for (const char *letter = origin.path; *letter; letter++)
        text_add(out, strchr("\"\\", *letter) ? "\\%c" : "%c", *letter == '\n' ? ' ' : *letter);
    text_add(out, "\"\n");
}

static assay_status expand(assembly *self, source_file file, assay_error *error);

// Whether the file is to be left out here: it is being expanded, or certainly has been.
static bool is_included(const assembly *self, uint64_t identity) {
    for (int i = 0; i < self->depth; i++)
        if (self->open_files[i] == identity)
            return true;
    for (size_t at = 0; at < self->once.length; at += sizeof identity)
        if (memcmp(self->once.data + at, &identity, sizeof identity) == 0)
            return true;
    return false;
}

// Only the compiler knows whether an #if holds, so `#pragma once` becomes a guard.
static assay_status include(assembly *self, source_file file, assay_error *error) {
    if (is_included(self, file.identity))
        return ASSAY_OK;
    const char *line = file.code;
    while (*line && !is_pragma_once(line))
        line = next_line(line);
    bool is_once = *line;
    if (is_once && self->conditions == 0)
        text_add_bytes(&self->once, &file.identity, sizeof file.identity);
    uint64_t guard = hash_string(HASH_START, file.code);
    if (is_once)
        text_add(self->out, "#ifndef ONCE_%" PRIx64 "\n#define ONCE_%" PRIx64 "\n", guard, guard);
    TRY(expand(self, file, error));
    text_add(self->out, "%s", is_once ? "#endif\n" : "");
    return ASSAY_OK;
}

static assay_status include_from_disk(assembly *self, const char *path, const struct stat *found,
                                      assay_error *error) {
    if (found->st_size > MOST_SOURCE_MIB * MIB)
        return FAIL(error, ASSAY_ERROR_COMPILE, "%s has more than %d MiB", path, MOST_SOURCE_MIB);
    mapped_file mapped;
    if (file_map(path, &mapped, error) != ASSAY_OK)
        return error_context(error, ASSAY_ERROR_COMPILE, "#include");
    text code = {0};
    text_add(&code, "%s", "");
    size_t skipped = mapped.data ? byte_order_mark_bytes(mapped.data, mapped.bytes) : 0;
    if (mapped.data)
        text_add_bytes(&code, mapped.data + skipped, mapped.bytes - skipped);
    file_unmap(&mapped);
    assay_status status = code.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
    if (status == ASSAY_OK && strlen(text_string(&code)) != code.length)
        status = FAIL(error, ASSAY_ERROR_COMPILE, "%s is not UTF-8 text; save it as that", path);
    if (status == ASSAY_OK && code.length > 0) {
        custom_blank_comments(code.data, false);
        uint64_t identity = random_at((uint64_t)found->st_dev, (uint64_t)found->st_ino);
        status = include(self, (source_file){path, code.data, identity}, error);
    }
    text_free(&code);
    return status;
}

static bool is_in_folder(const char *folder, size_t length, const char *name, char path[PATH_MAX],
                         struct stat *found) {
    if (length > 0 && folder[length - 1] == '.' && (length == 1 || folder[length - 2] == '/'))
        length--;
    length = *name == '/' ? 0 : length;
    const char *slash = length > 0 && folder[length - 1] != '/' ? "/" : "";
    return snprintf(path, PATH_MAX, "%.*s%s%s", (int)length, folder, slash, name) < PATH_MAX &&
           stat(path, found) == 0 && S_ISREG(found->st_mode);
}

// Expands `#include NAME` if the file is found. Otherwise it is left for the compiler.
static assay_status follow(assembly *self, const char *from, const char *written, bool *is_found,
                           assay_error *error) {
    char name[512], path[PATH_MAX];
    bool is_quoted = *written == '"';
    size_t length = is_quoted || *written == '<' ? strcspn(written + 1, "\">\n") : 0;
    if (length == 0 || length >= sizeof name)
        return ASSAY_OK;
    snprintf(name, sizeof name, "%.*s", (int)length, written + 1);
    if (!self->options) {
        source_file ours = {name, embedded_text(metal_sources, name), hash_string(0, name)};
        *is_found = ours.code;
        return *is_found ? include(self, ours, error) : ASSAY_OK;
    }
    struct stat found;
    const char *slash = strrchr(from, '/');
    *is_found =
        is_quoted && is_in_folder(from, slash ? (size_t)(slash - from) + 1 : 0, name, path, &found);
    for (const char *next = self->options; *next && !*is_found; next = next_line(next))
        *is_found = strncmp(next, "-I", 2) == 0 &&
                    is_in_folder(next + 2, strcspn(next + 2, "\n"), name, path, &found);
    return *is_found ? include_from_disk(self, path, &found, error) : ASSAY_OK;
}

static assay_status expand(assembly *self, source_file file, assay_error *error) {
    if (self->depth == MOST_DEPTH || self->out->length > MOST_SOURCE_MIB * MIB)
        return FAIL(error, ASSAY_ERROR_COMPILE,
                    "%s: includes may nest %d deep, and come to %d MiB in all", file.path,
                    MOST_DEPTH, MOST_SOURCE_MIB);
    self->open_files[self->depth++] = file.identity;
    int follows = 0; // the number that the compiler would give the next line; 0 if that is unknown
    bool is_continued = false;
    int number = 1;
    for (const char *line = file.code; *line; line = next_line(line), number++) {
        source_line origin = file.template ? expansion_origin(file.template, number)
                                           : (source_line){file.path, number};
        if (origin.path && origin.number != follows && !is_continued) {
            add_origin(self->out, origin);
            follows = origin.number;
        }
        follows += follows > 0;
        const char *name = is_continued ? NULL : past_directive(line, "include");
        bool is_found = false;
        if (name)
            TRY(follow(self, file.path, name, &is_found, error));
        int length = is_found || is_pragma_once(line) ? 0 : (int)strcspn(line, "\r\n");
        text_add(self->out, "%.*s\n", length, line);
        is_continued = length > 0 && line[length - 1] == '\\';
        bool ends_block = past_directive(line, "endif");
        self->conditions += (past_directive(line, "if") != NULL) - ends_block;
        if (is_found || ends_block || past_directive(line, "el")) // a skipped #line does nothing
            follows = 0;
    }
    self->depth--;
    return self->once.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

static assay_status expand_whole(source_file file, const char *options, text *out,
                                 assay_error *error) {
    assembly work = {.out = out, .options = options};
    assay_status status = expand(&work, file, error);
    text_free(&work.once);
    return status;
}

static assay_status assemble_ours(const dispatch *dispatch, metal_source *source,
                                  assay_error *error) {
    source_file file = {dispatch->source, embedded_text(metal_sources, dispatch->source)};
    if (!file.code)
        return FAIL(error, ASSAY_ERROR_COMPILE, "%s is not built in", file.path);
    text body = {0}, bare = {0};
    assay_status status = expand_whole(file, NULL, &body, error);
    text_add(&bare, "%s", text_string(&body));
    if (bare.data)
        custom_blank_comments(bare.data, false);
    for (const define *next = dispatch->defines; next < dispatch->defines + dispatch->define_count;
         next++)
        if (metal_spells(text_string(&bare), next->name))
            text_add(&source->code, "#define %s %s\n", next->name, next->value);
    text_add(&source->code, "%s", text_string(&body));
    // The oldest version that will do has had the most use.
    if (!metal_spells(text_string(&bare), "MetalPerformancePrimitives"))
        source->language_version = (int)min_i64(source->language_version, MSL_BFLOAT);
    source->code.failed |= body.failed || bare.failed;
    text_free(&body);
    text_free(&bare);
    return status;
}

static bool is_option(const char *line, const char *option) {
    return strcspn(line, "\n") == strlen(option) && strncmp(line, option, strlen(option)) == 0;
}

static assay_status apply_option(const char *line, int newest_version, metal_source *source,
                                 assay_error *error) {
    int length = (int)strcspn(line, "\n");
    if (strncmp(line, "-D", 2) == 0 && length > 2) {
        int name = (int)strcspn(line, "=\n");
        text_add(&source->code, "#define %.*s %.*s\n", name - 2, line + 2,
                 name < length ? length - name - 1 : 1, name < length ? line + name + 1 : "1");
        return ASSAY_OK;
    }
    if (is_option(line, "-ffast-math") || is_option(line, "-fno-fast-math")) {
        source->has_fast_math = is_option(line, "-ffast-math");
        return ASSAY_OK;
    }
    static const int versions[] = {MSL_OLDEST, MSL_BFLOAT, 32, MSL_TENSORS};
    for (int i = 0; i < COUNT_OF(versions); i++) {
        char option[32];
        snprintf(option, sizeof option, "-std=metal%d.%d", versions[i] / 10, versions[i] % 10);
        if (!is_option(line, option))
            continue;
        source->language_version = versions[i];
        if (versions[i] > newest_version)
            return FAIL(error, ASSAY_ERROR_COMPILE, "%s: this system has Metal %d.%d", option,
                        newest_version / 10, newest_version % 10);
        return ASSAY_OK;
    }
    if (strncmp(line, "-I", 2) == 0)
        return ASSAY_OK;
    return REFUSE(error,
                  "Metal has no option %.*s; it takes -I, -DNAME[=VALUE], -ffast-math, and "
                  "-std=metal3.0, 3.1, 3.2 or 4.0",
                  length, line);
}

assay_status metal_apply_options(const char *options, int newest_version, metal_source *source,
                                 assay_error *error) {
    for (const char *next = options; *next; next = next_line(next))
        TRY(apply_option(next, newest_version, source, error));
    return ASSAY_OK;
}

static assay_status assemble_users(const custom_launch *launch, metal_source *source,
                                   assay_error *error) {
    TRY(metal_apply_options(launch->options, source->language_version, source, error));
    const char *path = expansion_origin(launch->source, 1).path;
    source_file file = {.path = path ? path : "",
                        .code = text_string(&launch->source->text),
                        .template = launch->source};
    return expand_whole(file, launch->options, &source->code, error);
}

assay_status metal_assemble(const dispatch *dispatch, int newest_version, metal_source *source,
                            assay_error *error) {
    *source = (metal_source){.language_version = newest_version};
    assay_status status = dispatch->custom ? assemble_users(dispatch->custom, source, error)
                                           : assemble_ours(dispatch, source, error);
    return status == ASSAY_OK && source->code.failed ? FAIL_NO_MEMORY(error) : status;
}

uint64_t metal_source_key(const metal_source *self) {
    uint64_t key = hash_string(HASH_START, text_string(&self->code));
    return random_at(random_at(key, (uint64_t)self->language_version), self->has_fast_math);
}
