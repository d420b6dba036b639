#include "runtime/records.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sizes.h"
#include "base/text.h"
#include "runtime/folder.h"

#define BAD_FILE(error, ...) FAIL(error, ASSAY_ERROR_FILE, __VA_ARGS__)

enum { MOST_FILE_BYTES = 64 * MIB };

static bool is_alphanumeric(char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// "/BACKEND-MODEL-UNITS.txt": cards of one model share their records.
static void append_file_name(char *path, size_t capacity, const assay_device_info *device) {
    string_append(path, capacity, "/%s-", device->backend);
    for (const char *c = device->name; *c; c++)
        if (is_alphanumeric(*c))
            string_append(path, capacity, "%c%s", *c, is_alphanumeric(c[1]) ? "" : "-");
    string_append(path, capacity, "%d.txt", device->compute_units);
}

void records_locate(records *self, const char *folder, const assay_device_info *device) {
    static const folder_rule rule = {"ASSAY_TUNING", "XDG_DATA_HOME", ".local/share",
                                     "assay/tuning"};
    folder_locate(&rule, folder, self->path, sizeof self->path);
    if (*self->path)
        append_file_name(self->path, sizeof self->path, device);
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const tuning_record *)a)->key, ((const tuning_record *)b)->key);
}

static int by_key_then_line(const void *a, const void *b) {
    const char *first = ((const tuning_record *)a)->key, *second = ((const tuning_record *)b)->key;
    int order = strcmp(first, second);
    return order ? order : (first > second) - (first < second);
}

// Files from several machines may have been joined, so a key may repeat. Its last line counts.
static void sort_entries(records *self) {
    qsort(self->entries, (size_t)self->count, sizeof *self->entries, by_key_then_line);
    int kept = 0;
    for (int i = 0; i < self->count; i++)
        if (i + 1 == self->count || by_key(&self->entries[i], &self->entries[i + 1]) != 0)
            self->entries[kept++] = self->entries[i];
    self->count = kept;
}

static bool is_field(const char *string) {
    const char *c = string;
    while ((unsigned char)*c >= ' ')
        c++;
    return c > string && !*c;
}

static assay_status parse_line(records *self, char *line, int number, assay_error *error) {
    if (strncmp(line, RECORDS_HEADING, strlen(RECORDS_HEADING)) == 0) {
        char *version = line + strlen(RECORDS_HEADING), *end;
        if (strtol(version, &end, 10) == RECORDS_VERSION && !*end)
            return ASSAY_OK;
        return BAD_FILE(error, "it is of version %.20s, but assay %s reads version %d", version,
                        ASSAY_VERSION, RECORDS_VERSION);
    }
    if (number == 1)
        return BAD_FILE(error, "it does not begin with '%s%d'", RECORDS_HEADING, RECORDS_VERSION);
    if (!*line)
        return ASSAY_OK;
    char *tab = strchr(line, '\t');
    if (tab)
        *tab = 0;
    if (!tab || !is_field(line) || !is_field(tab + 1))
        return BAD_FILE(error, "line %d is not a key, a tab and a value", number);
    self->entries[self->count++] = (tuning_record){line, tab + 1};
    return ASSAY_OK;
}

static assay_status parse(records *self, mapped_file file, assay_error *error) {
    if (file.bytes == 0 || file.bytes > MOST_FILE_BYTES)
        return BAD_FILE(error, "it is %s", file.bytes ? "larger than 64 MiB" : "empty");
    if (memchr(file.data, 0, file.bytes))
        return BAD_FILE(error, "it is not text");
    size_t lines = 1;
    for (size_t i = 0; i < file.bytes; i++)
        lines += file.data[i] == '\n';
    self->contents = calloc(file.bytes + 1, 1);
    self->entries = calloc(lines, sizeof *self->entries);
    if (!self->contents || !self->entries)
        return FAIL_NO_MEMORY(error);

    char *line = memcpy(self->contents, file.data, file.bytes);
    line += byte_order_mark_bytes(line, file.bytes);
    for (int number = 1; *line; number++) {
        char *end = strchr(line, '\n');
        if (!end)
            return BAD_FILE(error, "line %d is cut short", number);
        char *blanks = end;
        while (blanks > line && (blanks[-1] == '\r' || blanks[-1] == ' '))
            blanks--;
        *blanks = 0;
        TRY(parse_line(self, line, number, error));
        line = end + 1;
    }
    sort_entries(self);
    return ASSAY_OK;
}

assay_status records_load(records *self, assay_error *error) {
    records_free(self);
    // A service whose home is not its own to look into has no records, and needs no warning.
    if (access(self->path, F_OK) != 0)
        return ASSAY_OK;
    mapped_file file;
    TRY(file_map(self->path, &file, error));
    assay_status status = parse(self, file, error);
    file_unmap(&file);
    if (status != ASSAY_OK)
        records_free(self);
    return error_context(error, status, "%s", self->path);
}

void records_free(records *self) {
    free(self->contents);
    free(self->entries);
    self->contents = NULL;
    self->entries = NULL;
    self->count = 0;
}

const char *records_find(const records *self, const char *key) {
    if (self->count == 0)
        return NULL;
    const tuning_record *found =
        bsearch(&(tuning_record){key}, self->entries, (size_t)self->count, sizeof *found, by_key);
    return found ? found->value : NULL;
}
