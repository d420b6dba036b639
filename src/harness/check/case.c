// Reading and writing a case's settings.
#include "harness/check/case.h"

#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/spelling.h"
#include "formats/names.h"
#include "ops/pages.h"

const char *const layout_names[] = {"usual",  "plain",     "packed", "transposed",
                                    "padded", "unaligned", NULL};
const char *const math_names[] = {"exact", "fast", NULL};

static assay_type default_type(const op_operand *operand) {
    return first_type_in(operand->types);
}

static scaling default_scaling(const op_operand *scales) {
    return scales->flags & OPERAND_OUTPUT ? SCALING_ROW : SCALING_TENSOR;
}

static const char *setting_name(const op_operand *operand) {
    return operand->setting ? operand->setting : operand->name;
}

// Whether an earlier operand has the same setting, and so speaks for this one.
static bool shares_setting(const op *op, int operand) {
    return operand > 0 && strcmp(setting_name(&op->operands[operand]),
                                 setting_name(&op->operands[operand - 1])) == 0;
}

// Unless the case says otherwise.
static bool is_usually_present(const test_case *self, int index) {
    const op_operand *operand = &self->op->operands[index];
    return self->axes_set & operand->brought_by ||
           !(operand->flags & OPERAND_UNUSUAL || self->axes_set & operand->ousted_by);
}

test_case case_default(const op *op) {
    test_case self = {.op = op, .in_place = NO_OPERAND};
    FOR_EACH (i, op->axes)
        self.axes[i] = op->axes[i].example;
    FOR_EACH (i, op->operands)
        self.operands[i] =
            (case_operand){is_usually_present(&self, i), default_type(&op->operands[i]),
                           .scaling = default_scaling(&op->operands[i])};
    FOR_EACH (i, op->parameters)
        self.parameters[i] = op->parameters[i].example;
    return self;
}

int case_operand_axis(const test_case *self, int operand, int own) {
    const op *op = self->op;
    bool paged =
        op->paging.capacity_axis && self->operands[op->paging.first_operand + PAGING_TABLE].present;
    return operand_axis(op, operand, own, paged);
}

const char *case_operand_name(const test_case *self, int operand) {
    const char *own = self->operands[operand].name;
    return own ? own : self->op->operands[operand].name;
}

shown_axes case_shown_axes(const test_case *self, int operand) {
    const case_operand *chosen = &self->operands[operand];
    shown_axes shown = {chosen->rank ? chosen->rank : self->op->operands[operand].rank};
    for (int i = 0; i < shown.rank; i++)
        shown.axes[i] = chosen->rank ? chosen->axes[i] : i;
    return shown;
}

bool case_is_prefilled(const test_case *self, int operand) {
    return operand_is(self->op, operand, OPERAND_OUTPUT) && self->operands[operand].contents.kind;
}

void case_imply_scales(test_case *self, int operand) {
    int scales = scales_of_operand(self->op, operand);
    if (scales != NO_SCALES && !(self->types_set >> scales & 1))
        self->operands[scales].present = self->operands[operand].type == ASSAY_F8_E4M3;
}

// ---- Reading ----

static assay_status read_word(const char *value, const char *const *words, int *result,
                              assay_error *error) {
    char known[256] = "";
    for (*result = 0; words[*result]; ++*result) {
        if (spelled_alike(words[*result], value))
            return ASSAY_OK;
        string_append_item(known, sizeof known, words[*result]);
    }
    *result = 0;
    return REFUSE(error, "must be one of %s%s", known, spelling_hint(value, known).string);
}

static assay_status read_truth(const char *value, bool *result, assay_error *error) {
    return truth_find(value, result) ? ASSAY_OK : REFUSE(error, "must be one of 0, 1, false, true");
}

static assay_status read_integer(const char *value, int64_t low, int64_t *result,
                                 assay_error *error) {
    char *end;
    *result = strtoll(value, &end, 10);
    if (end == value || *end || *result < low || *result > SIZE_LIMIT)
        return REFUSE(error, "must be a whole number from %" PRId64 " to 2^48", low);
    return ASSAY_OK;
}

static assay_status read_parameter(const op_parameter *parameter, const char *value, double *result,
                                   assay_error *error) {
    if (parameter->type == PARAMETER_FLOAT) {
        char *end;
        errno = 0;
        *result = strtof(value, &end);
        if (end == value || *end || errno || !isfinite(*result))
            return REFUSE(error, "must be a number that fits a float32");
        if (*result == 0 && parameter->zero_means != 0)
            return REFUSE(error, "cannot be 0, which in the library means the default of %g",
                          parameter->zero_means);
        return ASSAY_OK;
    }
    int64_t integer = 0;
    int word = 0;
    bool truth = false;
    TRY(parameter->type == PARAMETER_BOOL ? read_truth(value, &truth, error)
        : parameter->words                ? read_word(value, parameter->words, &word, error)
                                          : read_integer(value, 0, &integer, error));
    *result = (double)(integer + word + truth);
    return ASSAY_OK;
}

// Scales have one type, so their setting says what shares each.
static assay_status set_scaling(test_case *self, int index, const char *value, assay_error *error) {
    case_operand *chosen = &self->operands[index];
    int word = 0;
    chosen->present = !spelled_alike(value, "none");
    if (chosen->present)
        TRY(read_word(value, scaling_names, &word, error));
    chosen->scaling = (scaling)word;
    self->types_set |= 1U << index;
    return ASSAY_OK;
}

static assay_status set_type(test_case *self, int index, const char *value, assay_error *error) {
    const op_operand *operand = &self->op->operands[index];
    case_operand *chosen = &self->operands[index];
    bool optional = operand->flags & OPERAND_OPTIONAL;
    if (operand->scales_of)
        return set_scaling(self, index, value, error);
    self->types_set |= 1U << index;
    chosen->present = !optional || !spelled_alike(value, "none");
    if (!chosen->present || (format_find(type_spelling(value), &chosen->type) &&
                             operand_takes(operand, chosen->type))) {
        if ((operand[1].flags & OPERAND_FOLLOWS) && !(self->types_set >> (index + 1) & 1))
            chosen[1].type = chosen->type;
        case_imply_scales(self, index);
        return ASSAY_OK;
    }
    char types[128];
    format_list(types_in(operand->types), types, sizeof types);
    return REFUSE(error, "must be one of %s%s%s", types, optional ? ", none" : "",
                  spelling_hint(value, types).string);
}

// `property` is what follows "w." in the name.
static assay_status set_property(test_case *self, int index, const char *property,
                                 const char *value, assay_error *error) {
    const op *op = self->op;
    char known[128] = "layout";
    int word;
    if (spelled_alike(property, "layout")) {
        TRY(read_word(value, layout_names, &word, error));
        self->operands[index].layout = (layout)word;
        return ASSAY_OK;
    }
    FOR_EACH (axis, op->axes) {
        if (!(op->operands[index].broadcast & AXIS_BIT(axis)))
            continue;
        string_append_item(known, sizeof known, op->axes[axis].name);
        if (spelled_alike(property, op->axes[axis].name)) {
            self->operands[index].broadcast |= AXIS_BIT(axis);
            return strcmp(value, "1") == 0 ? ASSAY_OK
                                           : REFUSE(error, "can only be 1, to broadcast");
        }
    }
    return REFUSE(error, "%s has no '%s'%s; it has %s", op->operands[index].name, property,
                  spelling_hint(property, known).string, known);
}

static assay_status set_in_place(test_case *self, const char *value, assay_error *error) {
    char known[128] = "none";
    self->in_place = NO_OPERAND;
    FOR_EACH (i, self->op->operands) {
        if (!operand_is(self->op, i, OPERAND_IN_PLACE))
            continue;
        string_append_item(known, sizeof known, self->op->operands[i].name);
        if (spelled_alike(value, self->op->operands[i].name))
            self->in_place = i;
    }
    if (self->in_place == NO_OPERAND && !spelled_alike(value, "none"))
        return REFUSE(error, "must be one of %s", known);
    return ASSAY_OK;
}

static assay_status refuse_name(const op *op, const char *name, assay_error *error) {
    char known[512] = "";
    FOR_EACH (i, op->axes)
        string_append_item(known, sizeof known, op->axes[i].name);
    FOR_EACH (i, op->operands)
        if (!shares_setting(op, i))
            string_append_item(known, sizeof known, setting_name(&op->operands[i]));
    FOR_EACH (i, op->parameters)
        string_append_item(known, sizeof known, op->parameters[i].name);
    string_append(known, sizeof known, ", math, invariant, in_place, data%s",
                  op->lower ? ", fused" : "");
    return REFUSE(error, "%s has no '%s'%s; it has %s", op->name, name,
                  spelling_hint(name, known).string, known);
}

static assay_status set_axis(test_case *self, int axis, const char *value, assay_error *error) {
    self->axes_set |= AXIS_BIT(axis);
    FOR_EACH (i, self->op->operands) {
        const op_operand *operand = &self->op->operands[i];
        if ((operand->brought_by | operand->ousted_by) & AXIS_BIT(axis) &&
            !(self->types_set >> i & 1))
            self->operands[i].present = is_usually_present(self, i);
    }
    return read_integer(value, 1, &self->axes[axis], error);
}

static assay_status set(test_case *self, const char *name, const char *value, assay_error *error) {
    const op *op = self->op;
    FOR_EACH (i, op->axes)
        if (spelled_alike(name, op->axes[i].name))
            return set_axis(self, i, value, error);
    FOR_EACH (i, op->parameters)
        if (spelled_alike(name, op->parameters[i].name))
            return read_parameter(&op->parameters[i], value, &self->parameters[i], error);
    size_t stem = strcspn(name, ".");
    words operand = {""};
    string_append(operand.string, sizeof operand.string, "%.*s", (int)stem, name);
    bool is_operand = false;
    FOR_EACH (i, op->operands) {
        if (!spelled_alike(operand.string, setting_name(&op->operands[i])))
            continue;
        TRY(name[stem] ? set_property(self, i, name + stem + 1, value, error)
                       : set_type(self, i, value, error));
        is_operand = true;
    }
    if (is_operand)
        return ASSAY_OK;
    if (spelled_alike(name, "in_place"))
        return set_in_place(self, value, error);

    int word;
    if (spelled_alike(name, "math")) {
        TRY(read_word(value, math_names, &word, error));
        self->math = (assay_math)word;
        self->math_set = true;
    } else if (spelled_alike(name, "data")) {
        TRY(read_word(value, pattern_names, &word, error));
        self->pattern = (pattern)word;
        self->pattern_set = true;
    } else if (spelled_alike(name, "invariant")) {
        TRY(read_truth(value, &self->invariant, error));
    } else if (spelled_alike(name, "fused") && op->lower) {
        bool is_fused;
        TRY(read_truth(value, &is_fused, error));
        self->unfused = !is_fused;
    } else {
        return refuse_name(op, name, error);
    }
    return ASSAY_OK;
}

assay_status case_set(test_case *self, const char *name, const char *value, assay_error *error) {
    return error_context(error, set(self, name, value, error), "%.60s=%.60s", name, value);
}

// ---- Writing ----

static setting word_setting(const char *name, const char *property, const char *value,
                            bool is_default) {
    setting self = {.is_default = is_default};
    snprintf(self.name, sizeof self.name, "%s%s%s", name, property ? "." : "",
             property ? property : "");
    snprintf(self.value, sizeof self.value, "%s", value);
    return self;
}

// In the fewest digits that read back as the same number.
static setting number_setting(const char *name, const char *property, double value, bool is_float,
                              bool is_default) {
    setting self = word_setting(name, property, "", is_default);
    self.is_number = true;
    snprintf(self.value, sizeof self.value, "%.15g", value);
    for (int digits = FLT_DECIMAL_DIG; is_float && digits >= FLT_DIG; digits--) {
        char shorter[sizeof self.value];
        snprintf(shorter, sizeof shorter, "%.*g", digits, value);
        if (strtof(shorter, NULL) == (float)value)
            memcpy(self.value, shorter, sizeof shorter);
    }
    return self;
}

static setting *write_operand(const test_case *self, int index, setting *next) {
    const op_operand *operand = &self->op->operands[index];
    const case_operand *chosen = &self->operands[index];
    assay_type unsaid = operand->flags & OPERAND_FOLLOWS ? chosen[-1].type : default_type(operand);
    bool usual = chosen->present == is_usually_present(self, index) &&
                 (!chosen->present || chosen->type == unsaid) && !chosen->given;
    const char *word = format_of(chosen->type)->name;
    if (operand->scales_of) {
        bool is_implied = chosen->present && operand->rank > 1;
        usual = is_implied && chosen->scaling == default_scaling(operand);
        word = scaling_names[chosen->scaling];
    }
    *next++ = word_setting(setting_name(operand), NULL, chosen->present ? word : "none", usual);
    if (chosen->layout != LAYOUT_USUAL)
        *next++ =
            word_setting(setting_name(operand), "layout", layout_names[chosen->layout], false);
    FOR_EACH (axis, self->op->axes)
        if (chosen->broadcast & AXIS_BIT(axis))
            *next++ =
                number_setting(setting_name(operand), self->op->axes[axis].name, 1, false, false);
    return next;
}

// Of an operand that is left out, only if it would otherwise be taken to be there.
static bool is_worth_naming(const test_case *self, int index) {
    const op_operand *operand = &self->op->operands[index];
    if (self->operands[index].present)
        return true;
    return operand->scales_of
               ? operand->rank > 1 && self->operands[scaled_operand(operand)].type == ASSAY_F8_E4M3
               : !operand->fusion && (!operand->brought_by || is_usually_present(self, index));
}

static setting *write_call(const test_case *self, setting *next) {
    const op *op = self->op;
    FOR_EACH (i, op->axes) // sizes are always shown, but for a batch of one and those derived
        if (self->axes[i] > 0)
            *next++ = number_setting(op->axes[i].name, NULL, (double)self->axes[i], false,
                                     self->axes[i] == 1 && strcmp(op->axes[i].name, "batch") == 0);
    FOR_EACH (i, op->operands) {
        if (!shares_setting(op, i) && is_worth_naming(self, i))
            next = write_operand(self, i, next);
    }
    FOR_EACH (i, op->parameters) {
        const op_parameter *parameter = &op->parameters[i];
        double value = self->parameters[i];
        bool is_default = value == parameter->example;
        // So that it matches results that were saved without.
        if (is_default && (parameter->fusion || parameter->is_unusual))
            continue;
        *next++ =
            parameter->words
                ? word_setting(parameter->name, NULL, parameter->words[(int)value], is_default)
                : number_setting(parameter->name, NULL, value != 0 ? value : parameter->zero_means,
                                 parameter->type == PARAMETER_FLOAT, is_default);
    }
    if (self->in_place != NO_OPERAND)
        *next++ = word_setting("in_place", NULL, op->operands[self->in_place].name, false);
    if (self->unfused)
        *next++ = number_setting("fused", NULL, 0, false, false);
    *next++ = number_setting("invariant", NULL, self->invariant, false, !self->invariant);
    return next;
}

int case_settings(const test_case *self, setting settings[CASE_MAX_SETTINGS]) {
    setting *next = self->labels ? settings : write_call(self, settings);
    for (int i = 0; self->labels && i < self->label_count; i++)
        *next++ = self->labels[i];
    *next++ = word_setting("math", NULL, math_names[self->math], self->math == ASSAY_MATH_EXACT);
    if (self->pattern_set)
        *next++ = word_setting("data", NULL, pattern_names[self->pattern], false);
    return (int)(next - settings);
}

void case_describe(const test_case *self, text *out) {
    setting settings[CASE_MAX_SETTINGS];
    int count = case_settings(self, settings);
    for (int i = 0, shown = 0; i < count; i++)
        if (!settings[i].is_default)
            text_add(out, "%s%s=%s", shown++ ? " " : "", settings[i].name, settings[i].value);
}

bool cases_are_equal(const test_case *first, const test_case *second) {
    if (first->op != second->op)
        return false;
    setting ours[CASE_MAX_SETTINGS], theirs[CASE_MAX_SETTINGS];
    int count = case_settings(first, ours);
    bool equal = case_settings(second, theirs) == count;
    for (int i = 0; i < count && equal; i++)
        equal = strcmp(ours[i].name, theirs[i].name) == 0 &&
                strcmp(ours[i].value, theirs[i].value) == 0;
    return equal;
}
