// Changes to a user's WGSL that keep its meaning, and every line's number.
#include "runtime/custom.h"
#include "runtime/wgsl.h"

// The type of an override: the one it states, or that of its default.
static words override_type(expression_reader reader, const char *end) {
    words type;
    if (expression_take(&reader, ":") && expression_take_name(&reader, type.string))
        return type;
    expression_take(&reader, "=");
    if (expression_take(&reader, "true") || expression_take(&reader, "false"))
        return (words){"bool"};
    const char *mark = reader.next + strcspn(reader.next, "u.f;");
    return mark >= end ? (words){"i32"} : *mark == 'u' ? (words){"u32"} : (words){"f32"};
}

assay_status custom_adapt_wgsl(text *code, const scope *names, assay_error *error) {
    if (!code->data)
        return ASSAY_OK;
    custom_blank_comments(code->data, true);
    for (expression_reader reader = {code->data}; wgsl_seek(&reader, "enable");) {
        char *begin = code->data + (reader.next - code->data) - strlen("enable");
        size_t length = strcspn(begin, ";");
        reader.next = begin + length;
        if (!memmem(begin, length, "subgroups", strlen("subgroups")))
            continue;
        bool with_f16 = memmem(begin, length, "f16", strlen("f16"));
        custom_blank(begin, begin + length + (begin[length] && !with_f16));
        for (const char *kept = with_f16 ? "enable f16" : ""; *kept; kept++)
            *begin++ = *kept;
    }

    text adapted = {0};
    const char *copied = code->data;
    for (expression_reader reader = {code->data}; wgsl_seek(&reader, "override");) {
        char name[VALUE_WORD_BYTES];
        const value *given = expression_take_name(&reader, name) ? scope_find(names, name) : NULL;
        if (!given)
            continue;
        const char *begin = wgsl_declaration_start(copied, reader.next);
        const char *end = reader.next + strcspn(reader.next, ";");
        text_add(&adapted, "%.*s", (int)(begin - copied), copied);
        for (copied = begin; copied < end; copied++)
            text_add(&adapted, "%s", *copied == '\n' ? "\n" : "");
        text_add(&adapted, "const %s = %s(%s)", name, override_type(reader, end).string,
                 value_in_words(*given).string);
        reader.next = end;
    }
    text_add(&adapted, "%s", copied);
    text_free(code);
    *code = adapted;
    return code->failed ? FAIL_NO_MEMORY(error) : custom_flatten_workgroups(code, error);
}

// The bytes from one element to the next of the runtime-sized array whose type is at `reader`; 0
// unless they are scalars, vectors or atomics. The array may be the only member of a struct.
static int element_bytes(const char *code, expression_reader reader) {
    char name[VALUE_WORD_BYTES] = "";
    expression_take_name(&reader, name);
    const char *members = wgsl_struct_members(code, name);
    if (members) {
        reader.next = members;
        if (!expression_take_name(&reader, name) || !expression_take(&reader, ":") ||
            !expression_take_name(&reader, name))
            return 0;
    }
    if (strcmp(name, "array") != 0 || !expression_take(&reader, "<") ||
        !expression_take_name(&reader, name))
        return 0;
    bool is_vector =
        strncmp(name, "vec", 3) == 0 && name[3] && strchr("234", name[3]) && strlen(name) <= 5;
    int lanes = !is_vector ? 1 : name[3] == '2' ? 2 : 4;
    if (is_vector && name[4])
        return lanes * (name[4] == 'h' ? 2 : 4);
    if (expression_take(&reader, "<"))
        expression_take_name(&reader, name);
    bool is_word = strchr("uif", *name) && strcmp(name + 1, "32") == 0;
    return lanes * (is_word ? 4 : strcmp(name, "f16") == 0 ? 2 : 0);
}

typedef struct bound_array {
    char name[VALUE_WORD_BYTES];
    int64_t length; // 0 if unknown
} bound_array;

static bound_array measure_array(const char *code, const custom_argument *argument) {
    bound_array self = {0};
    expression_reader declared = {code + argument->name_at};
    if (!expression_take_name(&declared, self.name) || !expression_take(&declared, ":"))
        return self;
    int stride = element_bytes(code, declared);
    self.length = stride ? argument->bytes / stride : 0;
    return self;
}

// The true length of the array that `&NAME` or `&NAME.MEMBER` at `reader` points to; 0 if unknown.
static int64_t true_length(expression_reader reader, const bound_array *arrays, int count) {
    char name[VALUE_WORD_BYTES];
    if (!expression_take(&reader, "&") || !expression_take_name(&reader, name))
        return 0;
    for (int i = 0; i < count; i++)
        if (arrays[i].length && strcmp(arrays[i].name, name) == 0)
            return arrays[i].length;
    return 0;
}

assay_status custom_cap_lengths(text *code, const custom_launch *launch, bool *capped_all,
                                assay_error *error) {
    text capped = {0};
    const char *copied = text_string(code);
    *capped_all = true;
    if (!strstr(copied, "arrayLength"))
        return ASSAY_OK;
    bound_array arrays[CUSTOM_MAX_ARGUMENTS]; // worked out once, since each searches the whole code
    int count = launch->argument_count;
    for (int i = 0; i < count; i++)
        arrays[i] = measure_array(copied, &launch->arguments[i]);
    for (expression_reader reader = {copied}; wgsl_seek(&reader, "arrayLength");) {
        const char *call = reader.next - strlen("arrayLength");
        int64_t length = expression_take(&reader, "(") ? true_length(reader, arrays, count) : 0;
        *capped_all &= length > 0;
        if (length == 0)
            continue;
        reader.next = wgsl_closing(reader.next);
        text_add(&capped, "%.*smin(%.*s), %uu", (int)(call - copied), copied,
                 (int)(reader.next - call), call, (unsigned)length);
        copied = reader.next;
    }
    text_add(&capped, "%s", copied);
    text_free(code);
    *code = capped;
    return code->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
