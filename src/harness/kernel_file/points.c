// From `case` and `tune` lines, and the command line's settings, to points.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/spelling.h"
#include "formats/names.h"
#include "harness/kernel_file/lines.h"

enum { AXIS_MAX_VALUES = 64 };

// A name and the values that it sweeps.
typedef struct sweep_axis {
    char name[VALUE_WORD_BYTES];
    bool is_tuned;
    int count;
    value values[AXIS_MAX_VALUES];
} sweep_axis;

typedef struct sweep {
    int count;
    sweep_axis axes[POINT_MAX_NAMES];
} sweep;

static sweep_axis *find_axis(sweep *self, const char *name) {
    for (int i = 0; i < self->count; i++)
        if (strcmp(self->axes[i].name, name) == 0)
            return &self->axes[i];
    return NULL;
}

assay_status read_point_value(expression_reader *reader, value *result, assay_error *error) {
    char word[VALUE_WORD_BYTES];
    if (!take_dotted_type(reader, word) && !expression_take_name(reader, word))
        return expression_read(reader, result, error);
    bool is_true = spelled_alike(word, "true");
    *result = is_true || spelled_alike(word, "false") ? value_bool(is_true) : value_word(word);
    return ASSAY_OK;
}

// The file's templates may test `math` and `data`, and do so by our own words.
static void respell_checker_words(sweep_axis *axis) {
    const char *const *known = strcmp(axis->name, "math") == 0 ? math_names : pattern_names;
    for (value *next = axis->values; next < axis->values + axis->count; next++)
        for (const char *const *word = known; *word; word++)
            if (spelled_alike(next->word, *word))
                *next = value_word(*word);
}

static assay_status read_axis(expression_reader *reader, sweep_axis *axis, assay_error *error) {
    if (!expression_take_name(reader, axis->name))
        return expression_expected(reader, "name=value", error);
    if (strlen(axis->name) >= sizeof((setting){0}).name)
        return REFUSE(error, "the name %s is too long", axis->name);
    TRY(expression_expect(reader, "=", error));
    axis->count = 0;
    do {
        if (axis->count == AXIS_MAX_VALUES)
            return REFUSE(error, "%s has more than %d values", axis->name, AXIS_MAX_VALUES);
        TRY(read_point_value(reader, &axis->values[axis->count++], error));
    } while (expression_take(reader, ","));
    if (is_checker_setting(axis->name))
        respell_checker_words(axis);
    return ASSAY_OK;
}

static assay_status read_line(sweep *self, const directive *line, assay_error *error) {
    TRY(check_commas(line->rest, error));
    expression_reader reader = {line->rest};
    do {
        if (self->count == POINT_MAX_NAMES)
            return REFUSE(error, "a case may have at most %d names", POINT_MAX_NAMES);
        sweep_axis *next = &self->axes[self->count];
        TRY(read_axis(&reader, next, error));
        if (find_axis(self, next->name))
            return REFUSE(error, "%s is set twice; to sweep it, write %s=A,B", next->name,
                          next->name);
        next->is_tuned = strcmp(line->keyword, "tune") == 0;
        self->count++;
    } while (!at_end(&reader));
    return ASSAY_OK;
}

static bool are_equal(const kernel_point *first, const kernel_point *second) {
    bool equal = first->count == second->count;
    for (int i = 0; i < first->count && equal; i++) {
        const value *a = &first->variables[i].value;
        const value *b =
            scope_find(&(scope){second->variables, second->count}, first->variables[i].name);
        equal =
            b && a->integer == b->integer && a->real == b->real && strcmp(a->word, b->word) == 0;
    }
    return equal;
}

static assay_status add_point(point_list *list, const kernel_point *next, assay_error *error) {
    for (int i = 0; i < list->count; i++) // a setting can make two of the file's cases one
        if (are_equal(&list->points[i], next))
            return ASSAY_OK;
    kernel_point *points = array_grow(list->points, list->count, sizeof *points);
    if (!points)
        return FAIL_NO_MEMORY(error);
    list->points = points;
    list->points[list->count++] = *next;
    return ASSAY_OK;
}

static assay_status add_points(const sweep *self, point_list *list, assay_error *error) {
    int total = 1;
    for (int i = 0; i < self->count; i++)
        if ((total *= self->axes[i].count) > KERNEL_FILE_MAX_POINTS - list->count)
            return REFUSE(error, "the sweep has more than %d cases", KERNEL_FILE_MAX_POINTS);
    for (int index = 0; index < total; index++) {
        kernel_point next = {self->count};
        for (int i = self->count - 1, left = index; i >= 0; left /= self->axes[i--].count) {
            memcpy(next.variables[i].name, self->axes[i].name, VALUE_WORD_BYTES);
            next.variables[i].value = self->axes[i].values[left % self->axes[i].count];
            next.tuned |= (uint32_t)self->axes[i].is_tuned << i;
        }
        TRY(add_point(list, &next, error));
    }
    return ASSAY_OK;
}

typedef struct request {
    const kernel_file *file;
    const char *const *settings;
    int setting_count;
    bool every_tuning;
    uint64_t used; // a bit for each setting that some case has the name of
    sweep sweep;
} request;

// A word goes into the source as it is spelled, so a setting takes the file's own spelling.
static value as_the_file_spells(value given, const sweep_axis *own) {
    if (given.kind != VALUE_WORD || own->count == 0)
        return given;
    bool truth;
    if (own->values[0].kind != VALUE_WORD)
        return truth_find(given.word, &truth) && own->values[0].kind == VALUE_BOOL
                   ? value_bool(truth)
                   : given;
    const value *alike = NULL;
    for (const value *next = own->values; next < own->values + own->count; next++) {
        if (strcmp(next->word, given.word) == 0)
            return given;
        if (!alike && spelled_alike(type_spelling(next->word), type_spelling(given.word)))
            alike = next;
    }
    bool has_our_names = format_find(own->values[0].word, &(assay_type){0});
    return alike ? *alike : has_our_names ? value_word(type_spelling(given.word)) : given;
}

static assay_status override(request *self, int index, assay_error *error) {
    expression_reader reader = {self->settings[index]};
    sweep_axis given = {0};
    TRY(check_commas(reader.next, error));
    TRY(read_axis(&reader, &given, error));
    TRY(expect_end(&reader, error));
    sweep_axis *own = find_axis(&self->sweep, given.name);
    bool is_always_known =
        is_checker_setting(given.name) || strcmp(given.name, "compute_units") == 0;
    if (!own && is_always_known && self->sweep.count < POINT_MAX_NAMES)
        own = memset(&self->sweep.axes[self->sweep.count++], 0, sizeof *own);
    if (own) {
        given.is_tuned = own->is_tuned;
        for (int i = 0; i < given.count; i++)
            given.values[i] = as_the_file_spells(given.values[i], own);
        *own = given;
        self->used |= UINT64_C(1) << index;
    }
    return ASSAY_OK;
}

// `line` is NULL for a file that has no `case`.
static assay_status add_case(request *self, const directive *line, point_list *list,
                             assay_error *error) {
    const kernel_file *file = self->file;
    sweep *sweep = &self->sweep;
    sweep->count = 0;
    if (line)
        TRY(kernel_file_blame(file, line, read_line(sweep, line, error), error));
    for (const directive *next = file->directives; next < file->directives + file->directive_count;
         next++)
        if (strcmp(next->keyword, "tune") == 0)
            TRY(kernel_file_blame(file, next, read_line(sweep, next, error), error));
    for (int i = 0; i < sweep->count; i++)
        if (sweep->axes[i].is_tuned && !self->every_tuning)
            sweep->axes[i].count = 1;
    for (int i = 0; i < self->setting_count; i++)
        TRY(error_context(error, override(self, i, error), "%.60s", self->settings[i]));
    return kernel_file_blame(file, line, add_points(sweep, list, error), error);
}

static assay_status add_cases(request *self, point_list *list, assay_error *error) {
    const kernel_file *file = self->file;
    for (int i = 0; i < file->directive_count; i++)
        if (strcmp(file->directives[i].keyword, "case") == 0)
            TRY(add_case(self, &file->directives[i], list, error));
    if (!kernel_file_find(file, "case"))
        TRY(add_case(self, NULL, list, error));
    char known[512] = "";
    for (int i = 0; i < self->sweep.count; i++)
        string_append(known, sizeof known, "%s, ", self->sweep.axes[i].name);
    string_append(known, sizeof known, "math, data");
    for (int i = 0; i < self->setting_count; i++) {
        char name[VALUE_WORD_BYTES] = "";
        expression_take_name(&(expression_reader){self->settings[i]}, name);
        if (!(self->used >> i & 1))
            return REFUSE(error, "%s has no '%s'%s; it has %s", file->path, name,
                          spelling_hint(name, known).string, known);
    }
    return ASSAY_OK;
}

assay_status kernel_file_points(const kernel_file *self, const char *const *settings,
                                int setting_count, bool every_tuning, point_list *list,
                                assay_error *error) {
    if (setting_count > POINT_MAX_NAMES)
        return REFUSE(error, "a kernel file takes at most %d settings", POINT_MAX_NAMES);
    return add_cases(&(request){self, settings, setting_count, every_tuning}, list, error);
}
