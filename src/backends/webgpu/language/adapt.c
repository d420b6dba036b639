// Changes to a user's WGSL that keep its meaning, and every line's number.
#include <inttypes.h>

#include "backends/webgpu/language/scan.h"
#include "backends/webgpu/language/wgsl.h"
#include "base/c_locale.h"
#include "base/hash.h"
#include "base/sizes.h"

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

// wgpu-native has subgroups and several extensions of the language, but not their names.
static void drop_directives(char *code) {
    for (expression_reader reader = {code}; wgsl_seek(&reader, "enable");) {
        char *begin = code + (reader.next - code) - strlen("enable");
        size_t length = strcspn(begin, ";");
        reader.next = begin + length;
        if (!memmem(begin, length, "subgroups", strlen("subgroups")))
            continue;
        bool with_f16 = memmem(begin, length, "f16", strlen("f16"));
        custom_blank(begin, begin + length + (begin[length] && !with_f16));
        for (const char *kept = with_f16 ? "enable f16" : ""; *kept; kept++)
            *begin++ = *kept;
    }
    for (expression_reader reader = {code}; wgsl_seek(&reader, "requires");) {
        char *begin = code + (reader.next - code) - strlen("requires");
        reader.next = expression_step(begin + strcspn(begin, ";"));
        custom_blank(begin, reader.next);
    }
}

// Nothing else can set an override, and wgpu-native fails on some uses of one.
static assay_status fix_overrides(text *code, const scope *names, assay_error *error) {
    wgsl_editor editor = {code->data};
    for (expression_reader reader = {code->data}; wgsl_seek(&reader, "override");) {
        const char *keyword_end = reader.next, *end = reader.next + strcspn(reader.next, ";");
        char name[VALUE_WORD_BYTES];
        const value *given = expression_take_name(&reader, name) ? scope_find(names, name) : NULL;
        if (given || memchr(keyword_end, '=', (size_t)(end - keyword_end))) {
            text *out = wgsl_edit_at(&editor, wgsl_declaration_start(editor.copied, keyword_end));
            wgsl_edit_skip(&editor, given ? end : keyword_end);
            text_add(out, " const");
            if (given)
                text_add(out, " %s = %s(%s)", name, override_type(reader, end).string,
                         value_in_words(*given).string);
        }
        reader.next = end;
    }
    return wgsl_edit_finish(&editor, code, error);
}

// Any character past ASCII, but for spaces and punctuation: U+0080 to U+00BF and U+2000 to U+203F.
static size_t name_bytes(const char *name) {
    const unsigned char *next = (const void *)name;
    while ((c_tolower(*next) >= 'a' && c_tolower(*next) <= 'z') || (*next >= '0' && *next <= '9') ||
           *next == '_' || (*next >= 0x80 && *next != 0xc2 && !(*next == 0xe2 && next[1] == 0x80)))
        next++;
    return (size_t)((const char *)next - name);
}

// The other changes read only short names in ASCII. An entry keeps its own, to be found by.
static assay_status simplify_names(text *code, assay_error *error) {
    wgsl_editor editor = {code->data};
    bool is_entry = false;
    for (expression_reader reader = {code->data}; *reader.next;) {
        const char *begin = reader.next;
        size_t bytes = name_bytes(begin);
        char name[VALUE_WORD_BYTES] = "";
        bool is_read = bytes > 0 && expression_take_name(&reader, name) && strlen(name) == bytes;
        is_entry = *begin != '{' && (is_entry || strcmp(name, "compute") == 0);
        reader.next = begin + max_i64((int64_t)bytes, 1);
        if (is_read || bytes == 0 || (*begin >= '0' && *begin <= '9') || (*begin & 0xc0) == 0x80 ||
            (is_entry && *reader.next == '('))
            continue;
        text_add(wgsl_edit_at(&editor, begin), "name_%016" PRIx64,
                 hash_bytes(HASH_START, begin, bytes));
        wgsl_edit_skip(&editor, reader.next);
    }
    return wgsl_edit_finish(&editor, code, error);
}

assay_status wgsl_adapt(text *code, const scope *names, assay_error *error) {
    if (!code->length)
        return ASSAY_OK;
    custom_blank_comments(code->data, true);
    drop_directives(code->data);
    TRY(simplify_names(code, error));
    TRY(fix_overrides(code, names, error));
    TRY(wgsl_fill_gaps(code, error));
    return wgsl_flatten_workgroups(code, error);
}
