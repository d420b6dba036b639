// How much workgroup memory an entry uses, which wgpu-native neither tells nor checks. What cannot
// be worked out counts as nothing, so that a kernel that fits is not refused.
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "runtime/custom.h"
#include "runtime/wgsl.h"

#define NUMBER_LETTERS "0123456789abcdefABCDEFxXui"

enum { MOST_DECLARATIONS = 512, MOST_DEPTH = 32 };

typedef enum keyword { CONSTANT, OVERRIDE, ALIAS, STRUCT, FUNCTION, VARIABLE, OTHER } keyword;

typedef struct extent {
    int64_t bytes, alignment;
} extent;

static const extent unknown = {0, 1};

// Each is worked out once, which also ends a definition that goes round in a circle.
typedef struct declaration {
    char name[VALUE_WORD_BYTES];
    keyword keyword;
    const char *rest; // after the name
    bool is_visited;
    extent extent;  // of a type
    int64_t number; // of a constant; negative if it is unknown
} declaration;

typedef struct module {
    int count;
    declaration declarations[MOST_DECLARATIONS];
} module;

static declaration *find(module *self, const char *name) {
    for (declaration *next = self->declarations; next < self->declarations + self->count; next++)
        if (strcmp(next->name, name) == 0)
            return next;
    return NULL;
}

// Of the variables, only those of the workgroup are listed.
static void list_declarations(module *self, const char *code) {
    static const char *const keywords[OTHER] = {"const",  "override", "alias",
                                                "struct", "fn",       "var"};
    for (expression_reader reader = {code}; *reader.next && self->count < MOST_DECLARATIONS;) {
        char word[VALUE_WORD_BYTES];
        if (!expression_take_name(&reader, word)) {
            reader.next =
                *reader.next == '{' ? wgsl_closing(reader.next + 1) : expression_step(reader.next);
            continue;
        }
        declaration next = {.extent = unknown, .number = -1};
        while (next.keyword < OTHER && strcmp(word, keywords[next.keyword]) != 0)
            next.keyword++;
        if (next.keyword == VARIABLE &&
            !(expression_take(&reader, "<") && expression_take(&reader, "workgroup") &&
              expression_take(&reader, ">")))
            continue;
        if (next.keyword != OTHER && expression_take_name(&reader, next.name)) {
            next.rest = reader.next;
            self->declarations[self->count++] = next;
        }
    }
}

// ---- Constants ----

static int64_t evaluate(module *self, expression_reader *reader, const char *ends);

static int64_t number_of(module *self, declaration *constant) {
    const char *equals = constant->rest + strcspn(constant->rest, "=;");
    if (!constant->is_visited && constant->keyword <= OVERRIDE && *equals == '=') {
        constant->is_visited = true;
        constant->number = evaluate(self, &(expression_reader){equals + 1}, ";");
    }
    return constant->number;
}

// Appends the next token as one of our own expressions has it: with no suffix or conversion.
static void translate_token(module *self, expression_reader *reader, text *out) {
    char name[VALUE_WORD_BYTES];
    if (expression_take_name(reader, name)) {
        declaration *named = find(self, name);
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
static int64_t evaluate(module *self, expression_reader *reader, const char *ends) {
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

// ---- Types ----

static extent measure(module *self, expression_reader *reader, int depth);

static extent array_of(extent element, int64_t count) {
    int64_t bytes = saturating_mul(round_up(element.bytes, element.alignment), max_i64(count, 0));
    return (extent){min_i64(bytes, SIZE_LIMIT), element.alignment};
}

static extent vector_of(extent scalar, int lanes) {
    return (extent){scalar.bytes * lanes, scalar.alignment * next_power_of_two(lanes)};
}

static extent measure_members(module *self, expression_reader reader, int depth) {
    extent all = unknown;
    char name[VALUE_WORD_BYTES];
    while (expression_take_name(&reader, name) && expression_take(&reader, ":")) {
        extent member = measure(self, &reader, depth);
        all.bytes = min_i64(round_up(all.bytes, member.alignment) + member.bytes, SIZE_LIMIT);
        all.alignment = max_i64(all.alignment, member.alignment);
        expression_take(&reader, ",");
    }
    return array_of(all, 1);
}

static extent measure_declared(module *self, declaration *type, int depth) {
    if (type->is_visited || (type->keyword != STRUCT && type->keyword != ALIAS))
        return type->extent;
    type->is_visited = true;
    expression_reader reader = {type->rest};
    if (expression_take(&reader, "{"))
        type->extent = measure_members(self, reader, depth);
    else if (expression_take(&reader, "="))
        type->extent = measure(self, &reader, depth);
    return type->extent;
}

static int lanes_at(const char *digit) {
    return *digit >= '2' && *digit <= '4' ? *digit - '0' : 0;
}

// Reads a type, and lays it out by WGSL's rules.
static extent measure(module *self, expression_reader *reader, int depth) {
    char name[VALUE_WORD_BYTES] = "";
    if (depth == MOST_DEPTH || !expression_take_name(reader, name))
        return unknown;
    declaration *declared = find(self, name);
    if (declared)
        return measure_declared(self, declared, depth + 1);

    bool is_half = strcmp(name, "f16") == 0 || name[strlen(name) - 1] == 'h';
    extent element = is_half ? (extent){2, 2} : (extent){4, 4};
    if (expression_take(reader, "<")) {
        element = measure(self, reader, depth + 1);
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

// ---- The entry ----

// The bytes of the variables that a function reaches, and that none has reached before.
static int64_t reach(module *self, declaration *from) {
    if (!from || from->is_visited || from->keyword < FUNCTION)
        return 0;
    from->is_visited = true;
    expression_reader reader = {from->rest};
    if (from->keyword == VARIABLE)
        return expression_take(&reader, ":") ? round_up(measure(self, &reader, 0).bytes, 16) : 0;

    reader.next += strcspn(reader.next, "{");
    int64_t bytes = 0;
    for (const char *end = wgsl_closing(expression_step(reader.next)); reader.next < end;) {
        char name[VALUE_WORD_BYTES];
        bool is_member = expression_take(&reader, ".");
        if (!expression_take_name(&reader, name))
            reader.next = expression_step(reader.next);
        else if (!is_member)
            bytes += reach(self, find(self, name));
    }
    return bytes;
}

int64_t wgsl_workgroup_bytes(const char *source, const char *entry) {
    char *code = strstr(source, "workgroup") ? strdup(source) : NULL;
    if (!code)
        return 0;
    custom_blank_comments(code, true);
    module self = {0};
    list_declarations(&self, code);
    char first[VALUE_WORD_BYTES] = "";
    expression_reader reader = {code};
    if (!*entry && wgsl_seek(&reader, "workgroup_size") && wgsl_seek(&reader, "fn"))
        expression_take_name(&reader, first);
    int64_t bytes = reach(&self, find(&self, *entry ? entry : first));
    free(code);
    return bytes;
}
