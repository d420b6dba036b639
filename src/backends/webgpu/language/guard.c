// WebGPU drops a write outside a binding, so a writable tensor is bound with the guard after it.
// This hides that guard from arrayLength, and steers to it the writes that would miss it.
//
// A pointer cannot be stored or passed, so each one leads back to a variable through `let`s alone.
#include <stdlib.h>

#include "backends/webgpu/language/module.h"
#include "backends/webgpu/language/wgsl.h"
#include "base/sizes.h"

enum { MOST_NAMES = 256, MOST_OPEN = 256 };

// A writable binding's outermost array: the variable itself, or the last member of its struct.
typedef struct bound_array {
    char member[VALUE_WORD_BYTES]; // empty if it is the variable
    bool is_runtime_sized;
    int64_t length, last_guarded; // in elements
} bound_array;

// What an expression refers to. With no array, it is of no interest.
typedef struct place {
    const bound_array *array;
    bool is_array; // rather than the struct around it
} place;

typedef struct known_name {
    char name[VALUE_WORD_BYTES];
    place place;
    const char *begin; // of its scope, which ends with the block at `depth`
    int depth;
} known_name;

// A bracket whose closing one is to be followed or preceded by a number.
typedef struct open_bracket {
    int depth;
    int64_t most;
} open_bracket;

typedef struct guard_pass {
    wgsl_editor editor;
    bool clamps;
    int depth, brackets; // of blocks, and of ( and [
    int name_count, open_count;
    bound_array arrays[CUSTOM_MAX_ARGUMENTS];
    known_name names[MOST_NAMES];
    open_bracket open[MOST_OPEN];
} guard_pass;

// ---- Bindings ----

static bool measure_array(wgsl_module *module, const custom_argument *argument, bound_array *self) {
    const wgsl_declaration *variable = wgsl_find(module, argument->declared);
    if (!variable || !wgsl_type_of(variable))
        return false;
    wgsl_type type = wgsl_read_type(module, wgsl_type_of(variable));
    int64_t offset = 0;
    wgsl_extent all = {0, 1};
    expression_reader reader = {type.members};
    for (wgsl_member member; reader.next && wgsl_read_member(&reader, &member);) {
        offset = wgsl_place_member(module, &member, &all);
        type = wgsl_read_type(module, member.type);
        memcpy(self->member, member.name, sizeof self->member);
    }
    wgsl_extent element = type.element ? wgsl_measure(module, type.element) : (wgsl_extent){0};
    if (element.bytes == 0)
        return false;
    int64_t stride = round_up(element.bytes, element.alignment);
    int64_t bytes = max_i64(round_up(argument->bytes, 4) - offset, 0);
    self->is_runtime_sized = !type.length;
    self->length = max_i64(argument->bytes - offset, 0) / stride;
    self->last_guarded = max_i64((bytes + FAR_GUARD_BYTES) / stride - 1, self->length);
    return true;
}

// ---- Names ----

static const known_name *find_name(const guard_pass *self, const char *name, const char *where) {
    for (int i = self->name_count - 1; i >= 0; i--)
        if (self->names[i].begin <= where && strcmp(self->names[i].name, name) == 0)
            return &self->names[i];
    return NULL;
}

// Only a name that leads to a binding matters, or one that hides such a name.
static void declare(guard_pass *self, const char *name, place place, const char *begin, int depth) {
    if (self->name_count == MOST_NAMES || (!place.array && !find_name(self, name, begin)))
        return;
    known_name *next = &self->names[self->name_count++];
    *next = (known_name){.place = place, .begin = begin, .depth = depth};
    string_append(next->name, sizeof next->name, "%s", name);
}

// Reads what may follow a name and still refer to its array: up to `brackets` closing ones, and the
// member.
static place follow(const guard_pass *self, const char *name, expression_reader *reader,
                    int brackets) {
    const known_name *known = find_name(self, name, reader->next);
    place found = known ? known->place : (place){0};
    while (found.array) {
        if (brackets > 0 && expression_take(reader, ")"))
            brackets--;
        else if (found.is_array || !expression_take(reader, "."))
            break;
        else if (expression_take(reader, found.array->member))
            found.is_array = true;
        else
            return (place){0};
    }
    return found;
}

// Reads an expression such as `&(*p).values`.
static place read_place(const guard_pass *self, expression_reader *reader) {
    int brackets = 0;
    for (int i = 0; i < WGSL_MOST_DEPTH; i++)
        if (!expression_take(reader, "&") && !expression_take(reader, "*"))
            brackets += expression_take(reader, "(");
    char name[VALUE_WORD_BYTES];
    return expression_take_name(reader, name) ? follow(self, name, reader, brackets) : (place){0};
}

// `reader` is after `let`, `var` or `const`. In the head of a `for`, the name belongs to its body.
static void read_local(guard_pass *self, expression_reader *reader, bool may_point) {
    char name[VALUE_WORD_BYTES];
    if (expression_take(reader, "<") && expression_take(reader, "function"))
        expression_take(reader, ">");
    if (!expression_take_name(reader, name))
        return;
    if (expression_take(reader, ":"))
        reader->next = wgsl_argument_end(reader->next);
    expression_reader value = *reader;
    place found = may_point && expression_take(&value, "=") ? read_place(self, &value) : (place){0};
    if (!expression_take(&(expression_reader){value.next}, ";"))
        found = (place){0};
    if (found.array || find_name(self, name, reader->next))
        declare(self, name, found, value.next + strcspn(value.next, ";{"),
                self->depth + (self->brackets > 0));
}

static void read_parameters(guard_pass *self, expression_reader *reader) {
    char name[VALUE_WORD_BYTES];
    if (!expression_take_name(reader, name) || !expression_take(reader, "("))
        return;
    self->brackets++;
    for (wgsl_member parameter; wgsl_read_member(reader, &parameter);)
        declare(self, parameter.name, (place){0}, reader->next, 1);
}

// ---- Changes ----

static void open_change(guard_pass *self, const char *where, const char *opening, int depth,
                        int64_t most) {
    if (self->open_count == MOST_OPEN)
        return;
    text_add(wgsl_edit_at(&self->editor, where), "%s", opening);
    self->open[self->open_count++] = (open_bracket){depth, min_i64(most, UINT32_MAX)};
}

static void close_bracket(guard_pass *self, const char *bracket) {
    const open_bracket *last = self->open_count ? &self->open[self->open_count - 1] : NULL;
    if (last && last->depth == self->brackets) {
        // The `| 0` keeps a float from becoming a valid index.
        text_add(wgsl_edit_at(&self->editor, bracket), "%s), %lldu%s",
                 *bracket == ']' ? ") | 0" : "", (long long)last->most, *bracket == ']' ? ")" : "");
        self->open_count--;
    }
    self->brackets--;
}

static void read_name(guard_pass *self, const char *name, expression_reader *reader) {
    bool is_let = strcmp(name, "let") == 0;
    if (strcmp(name, "fn") == 0) {
        read_parameters(self, reader);
    } else if (self->depth == 0) {
        return;
    } else if (is_let || strcmp(name, "var") == 0 || strcmp(name, "const") == 0) {
        read_local(self, reader, is_let);
    } else if (strcmp(name, "arrayLength") == 0) {
        expression_reader inside = *reader;
        place found = expression_take(&inside, "(") ? read_place(self, &inside) : (place){0};
        if (found.is_array && found.array->is_runtime_sized)
            open_change(self, reader->next - strlen(name), "assay_least(", self->brackets + 1,
                        found.array->length);
    } else if (self->clamps) {
        expression_reader after = *reader;
        place found = follow(self, name, &after, self->brackets);
        if (found.is_array && expression_take(&after, "[")) {
            for (; reader->next < after.next - 1; reader->next++)
                if (*reader->next == ')')
                    close_bracket(self, reader->next);
            open_change(self, after.next, "assay_least(u32((", self->brackets + 1,
                        found.array->last_guarded);
        }
    }
}

static void read_code(guard_pass *self, const char *code) {
    for (expression_reader reader = {code}; *reader.next;) {
        char name[VALUE_WORD_BYTES], letter = *reader.next;
        if (expression_take_name(&reader, name)) {
            read_name(self, name, &reader);
            continue;
        }
        if (letter == ')' || letter == ']')
            close_bracket(self, reader.next);
        self->brackets += letter == '(' || letter == '[';
        self->depth += (letter == '{') - (letter == '}' && self->depth > 0);
        while (letter == '}' && self->name_count > 0 &&
               self->names[self->name_count - 1].depth > self->depth)
            self->name_count--;
        reader.next = expression_step(reader.next);
        if (letter == '.') // a member is no variable
            expression_take_name(&reader, name);
    }
}

assay_status wgsl_hide_guards(text *code, const custom_launch *launch, bool clamps,
                              assay_error *error) {
    wgsl_module module;
    assay_status status = wgsl_module_read(&module, text_string(code), error);
    guard_pass self = {.editor = {module.code}, .clamps = clamps};
    for (int i = 0; i < launch->argument_count && status == ASSAY_OK; i++) {
        const custom_argument *next = &launch->arguments[i];
        bound_array *array = &self.arrays[i];
        if (next->writable && measure_array(&module, next, array))
            declare(&self, next->declared, (place){array, !*array->member}, module.code, 0);
    }
    free(module.declarations);
    TRY(status);
    read_code(&self, module.code);
    bool is_changed = self.editor.out.length > 0;
    TRY(wgsl_edit_finish(&self.editor, code, error));
    if (is_changed) // `min` may be the kernel's own
        text_add(code, "fn assay_least(a: u32, b: u32) -> u32 { return select(b, a, a < b); }\n");
    return code->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
