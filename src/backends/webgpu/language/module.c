#include "backends/webgpu/language/module.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/sizes.h"
#include "runtime/custom.h"

#define NUMBER_LETTERS "0123456789abcdefABCDEFxXui"

enum { MOST_CONSTANTS_DEEP = 512 };

static const wgsl_extent unknown = {0, 1};

static int by_name(const void *first, const void *second) {
    return strcmp(first, second);
}

wgsl_declaration *wgsl_find(const wgsl_module *self, const char *name) {
    if (self->count == 0)
        return NULL;
    return bsearch(name, self->declarations, (size_t)self->count, sizeof *self->declarations,
                   by_name);
}

assay_status wgsl_module_read(wgsl_module *self, const char *code, assay_error *error) {
    static const char *const keywords[WGSL_OTHER] = {"const",  "override", "alias",
                                                     "struct", "fn",       "var"};
    *self = (wgsl_module){.code = code};
    for (expression_reader reader = {code}; *reader.next;) {
        char word[VALUE_WORD_BYTES];
        if (!expression_take_name(&reader, word)) {
            reader.next =
                *reader.next == '{' ? wgsl_closing(reader.next + 1) : expression_step(reader.next);
            continue;
        }
        wgsl_declaration next = {.extent = unknown, .number = -1};
        while (next.keyword < WGSL_OTHER && strcmp(word, keywords[next.keyword]) != 0)
            next.keyword++;
        if (next.keyword == WGSL_VARIABLE && expression_take(&reader, "<")) {
            next.is_workgroup = expression_take(&reader, "workgroup");
            reader.next += strcspn(reader.next, ">");
            expression_take(&reader, ">");
        }
        if (next.keyword == WGSL_OTHER || !expression_take_name(&reader, next.name))
            continue;
        next.rest = reader.next;
        wgsl_declaration *grown = array_grow(self->declarations, self->count, sizeof next);
        if (!grown)
            return FAIL_NO_MEMORY(error);
        self->declarations = grown;
        self->declarations[self->count++] = next;
    }
    if (self->count)
        qsort(self->declarations, (size_t)self->count, sizeof *self->declarations, by_name);
    return ASSAY_OK;
}

// ---- Constants ----

static int64_t evaluate(wgsl_module *self, expression_reader *reader, const char *ends);

static int64_t number_of(wgsl_module *self, wgsl_declaration *constant) {
    const char *equals = constant->rest + strcspn(constant->rest, "=;");
    if (!constant->is_visited && constant->keyword <= WGSL_OVERRIDE && *equals == '=' &&
        self->depth < MOST_CONSTANTS_DEEP) {
        constant->is_visited = true;
        self->depth++;
        constant->number = evaluate(self, &(expression_reader){equals + 1}, ";");
        self->depth--;
    }
    return constant->number;
}

// Appends the next token as one of our own expressions has it: with no suffix or conversion.
static void translate_token(wgsl_module *self, expression_reader *reader, text *out) {
    char name[VALUE_WORD_BYTES];
    if (expression_take_name(reader, name)) {
        wgsl_declaration *named = wgsl_find(self, name);
        if (named && number_of(self, named) >= 0)
            text_add(out, " %lld ", (long long)named->number);
        else if (strcmp(name, "u32") != 0 && strcmp(name, "i32") != 0)
            text_add(out, " %s", name);
        return;
    }
    bool is_number = *reader->next >= '0' && *reader->next <= '9';
    const char *end = is_number ? reader->next + strspn(reader->next, NUMBER_LETTERS)
                                : expression_step(reader->next);
    text_add_bytes(out, reader->next,
                   (size_t)(end - reader->next) - (strchr("ui", end[-1]) != NULL));
    reader->next = end;
}

// Reads up to one of `ends` that is outside all brackets. Negative if the value is unknown.
static int64_t evaluate(wgsl_module *self, expression_reader *reader, const char *ends) {
    text translated = {0};
    for (int depth = 0; !strchr(depth > 0 ? ";" : ends, *reader->next);) {
        depth += (*reader->next == '(') - (*reader->next == ')');
        translate_token(self, reader, &translated);
    }
    value result;
    bool is_known =
        !translated.failed &&
        expression_evaluate(text_string(&translated), NULL, &result, NULL) == ASSAY_OK &&
        result.kind == VALUE_INTEGER;
    text_free(&translated);
    return is_known ? result.integer : -1;
}

int64_t wgsl_evaluate_argument(wgsl_module *self, const char *inside) {
    return evaluate(self, &(expression_reader){inside}, ",);");
}

// ---- Types ----

const char *wgsl_type_of(const wgsl_declaration *variable) {
    expression_reader reader = {variable->rest};
    return expression_take(&reader, ":") ? reader.next : NULL;
}

wgsl_type wgsl_read_type(const wgsl_module *self, const char *type) {
    expression_reader reader = {type};
    char name[VALUE_WORD_BYTES] = "";
    for (int depth = 0; depth < WGSL_MOST_DEPTH && expression_take_name(&reader, name); depth++) {
        const wgsl_declaration *declared = wgsl_find(self, name);
        if (!declared)
            break;
        reader.next = declared->rest;
        if (expression_take(&reader, "{"))
            return (wgsl_type){.begin = type, .members = reader.next};
        if (!expression_take(&reader, "="))
            break;
        type = reader.next;
    }
    wgsl_type found = {.begin = type, .is_atomic = strcmp(name, "atomic") == 0};
    if (strcmp(name, "array") != 0 || !expression_take(&reader, "<"))
        return found;
    found.element = reader.next;
    reader.next = wgsl_argument_end(reader.next);
    if (expression_take(&reader, ",") && !expression_take(&reader, ">"))
        found.length = reader.next;
    return found;
}

static wgsl_extent measure(wgsl_module *self, expression_reader *reader);

static wgsl_extent array_of(wgsl_extent element, int64_t count) {
    int64_t bytes = saturating_mul(round_up(element.bytes, element.alignment), max_i64(count, 0));
    return (wgsl_extent){min_i64(bytes, SIZE_LIMIT), element.alignment};
}

static wgsl_extent vector_of(wgsl_extent scalar, int lanes) {
    return (wgsl_extent){scalar.bytes * lanes, scalar.alignment * next_power_of_two(lanes)};
}

static int64_t attribute_or(wgsl_module *self, const char *inside, int64_t usual) {
    int64_t stated = inside ? wgsl_evaluate_argument(self, inside) : -1;
    return stated > 0 && stated <= INT32_MAX ? stated : usual;
}

int64_t wgsl_place_member(wgsl_module *self, const wgsl_member *member, wgsl_extent *all) {
    wgsl_extent own = wgsl_measure(self, member->type);
    int64_t alignment = attribute_or(self, member->align, own.alignment);
    int64_t offset = round_up(all->bytes, alignment);
    all->bytes = min_i64(offset + attribute_or(self, member->size, own.bytes), SIZE_LIMIT);
    all->alignment = max_i64(all->alignment, alignment);
    return offset;
}

static wgsl_extent measure_declared(wgsl_module *self, wgsl_declaration *type) {
    if (type->is_visited || (type->keyword != WGSL_STRUCT && type->keyword != WGSL_ALIAS))
        return type->extent;
    type->is_visited = true;
    expression_reader reader = {type->rest};
    wgsl_extent all = unknown;
    if (expression_take(&reader, "="))
        return type->extent = measure(self, &reader);
    expression_take(&reader, "{");
    for (wgsl_member member; wgsl_read_member(&reader, &member);)
        wgsl_place_member(self, &member, &all);
    return type->extent = array_of(all, 1);
}

static int lanes_at(const char *digit) {
    return *digit >= '2' && *digit <= '4' ? *digit - '0' : 0;
}

static wgsl_extent measure_built_in(wgsl_module *self, const char *name,
                                    expression_reader *reader) {
    bool is_half = strcmp(name, "f16") == 0 || name[strlen(name) - 1] == 'h';
    wgsl_extent element = is_half ? (wgsl_extent){2, 2} : (wgsl_extent){4, 4};
    if (expression_take(reader, "<")) {
        element = measure(self, reader);
        if (strcmp(name, "array") == 0)
            element =
                array_of(element, expression_take(reader, ",") ? evaluate(self, reader, ",>;") : 0);
        expression_take(reader, ",");
        expression_take(reader, ">");
    }
    if (element.alignment <= 4 && strncmp(name, "vec", 3) == 0)
        return vector_of(element, lanes_at(name + 3));
    if (element.alignment <= 4 && strncmp(name, "mat", 3) == 0)
        return array_of(vector_of(element, lanes_at(name + 5)), lanes_at(name + 3));
    return element;
}

static wgsl_extent measure(wgsl_module *self, expression_reader *reader) {
    char name[VALUE_WORD_BYTES] = "";
    if (self->depth >= WGSL_MOST_DEPTH || !expression_take_name(reader, name))
        return unknown;
    wgsl_declaration *declared = wgsl_find(self, name);
    self->depth++;
    wgsl_extent found =
        declared ? measure_declared(self, declared) : measure_built_in(self, name, reader);
    self->depth--;
    return found;
}

wgsl_extent wgsl_measure(wgsl_module *self, const char *type) {
    return measure(self, &(expression_reader){type});
}

// ---- Entries ----

wgsl_declaration *wgsl_find_entry(const wgsl_module *self, const char *name) {
    char first[VALUE_WORD_BYTES] = "";
    expression_reader reader = {self->code};
    if (!*name && wgsl_seek(&reader, "workgroup_size") && wgsl_seek(&reader, "fn"))
        expression_take_name(&reader, first);
    wgsl_declaration *found = wgsl_find(self, *name ? name : first);
    return found && found->keyword == WGSL_FUNCTION ? found : NULL;
}

void wgsl_reach(wgsl_module *self, wgsl_declaration *entry) {
    for (wgsl_declaration *from = entry, *last = entry; from; from = from->queue) {
        from->is_reached = true;
        if (from->keyword != WGSL_FUNCTION)
            continue;
        expression_reader reader = {from->rest + strcspn(from->rest, "{")};
        for (const char *end = wgsl_closing(expression_step(reader.next)); reader.next < end;) {
            char name[VALUE_WORD_BYTES] = "";
            bool is_member = expression_take(&reader, ".");
            if (!expression_take_name(&reader, name))
                reader.next = expression_step(reader.next);
            wgsl_declaration *used = is_member ? NULL : wgsl_find(self, name);
            if (used && !used->is_reached) {
                used->is_reached = true;
                last = last->queue = used;
            }
        }
    }
}

// wgpu-native neither tells nor checks this. What cannot be worked out counts as nothing, so that a
// kernel that fits is not refused.
int64_t wgsl_workgroup_bytes(const char *source, const char *entry) {
    char *code = strstr(source, "workgroup") ? strdup(source) : NULL;
    if (!code)
        return 0;
    custom_blank_comments(code, true);
    wgsl_module self;
    if (wgsl_module_read(&self, code, NULL) == ASSAY_OK)
        wgsl_reach(&self, wgsl_find_entry(&self, entry));
    int64_t bytes = 0;
    for (int i = 0; i < self.count; i++) {
        const wgsl_declaration *next = &self.declarations[i];
        if (next->is_workgroup && next->is_reached && wgsl_type_of(next))
            bytes += round_up(wgsl_measure(&self, wgsl_type_of(next)).bytes, 16);
        bytes = min_i64(bytes, SIZE_LIMIT);
    }
    free(self.declarations);
    free(code);
    return bytes;
}
