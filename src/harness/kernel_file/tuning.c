#include "harness/kernel_file/tuning.h"

#include <inttypes.h>

#include "base/hash.h"
#include "harness/kernel_file/lines.h"

static bool is_tuned(const kernel_point *point, int index) {
    return point->tuned >> index & 1;
}

static void add_variable(const variable *self, const char *separator, text *out) {
    text_add(out, "%s%s=%s", separator, self->name, value_in_words(self->value).string);
}

void kernel_point_key(const kernel_file *file, const kernel_point *point, text *out) {
    uint64_t hash = hash_string(HASH_START, file->source);
    for (int i = 0; i < file->directive_count; i++) // these may be in a file of their own
        hash =
            hash_string(hash_string(hash, file->directives[i].keyword), file->directives[i].rest);
    text_add(out, "file %016" PRIx64, hash);
    for (int i = 0; i < point->count; i++)
        if (!is_tuned(point, i))
            add_variable(&point->variables[i], " ", out);
}

void kernel_point_tuning(const kernel_point *point, text *out) {
    for (int i = 0, added = 0; i < point->count; i++)
        if (is_tuned(point, i))
            add_variable(&point->variables[i], added++ ? " " : "", out);
}

static bool sets_tuned_name(const kernel_point *point, const char *setting) {
    char name[VALUE_WORD_BYTES] = "";
    expression_take_name(&(expression_reader){setting}, name);
    for (int i = 0; i < point->count; i++)
        if (is_tuned(point, i) && strcmp(point->variables[i].name, name) == 0)
            return true;
    return false;
}

// The reverse of kernel_point_tuning. False for anything that it could not have written.
static bool read_tuning(const char *tuning, kernel_point *point) {
    expression_reader reader = {tuning};
    for (int i = 0; i < point->count; i++) {
        char name[VALUE_WORD_BYTES];
        variable *next = &point->variables[i];
        if (is_tuned(point, i) &&
            (!expression_take_name(&reader, name) || strcmp(name, next->name) != 0 ||
             !expression_take(&reader, "=") ||
             read_point_value(&reader, &next->value, &(assay_error){0}) != ASSAY_OK))
            return false;
    }
    return at_end(&reader);
}

assay_status kernel_point_follow_record(const kernel_file *file, const records *records,
                                        const char *const *settings, int setting_count,
                                        kernel_point *point, assay_error *error) {
    for (int i = 0; i < setting_count; i++)
        if (sets_tuned_name(point, settings[i]))
            return ASSAY_OK;
    text key = {0};
    kernel_point_key(file, point, &key);
    const char *tuning = records_find(records, text_string(&key));
    assay_status status = key.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
    text_free(&key);
    kernel_point recorded = *point;
    recorded.is_from_record = true;
    if (tuning && read_tuning(tuning, &recorded))
        *point = recorded;
    return status;
}
