// What Apple's compiler refuses and C++ does not, as far as tokens show it. inspect.c has the rest.
#include <stdlib.h>
#include <string.h>

#include "simulator/core/translation.h"

#define SPACES "device constant threadgroup thread"

static void refuse_keywords(const tokens *source, int i) {
    const token *own = &source->at[i];
    if (token_is(source, i, "double double2 double3 double4") ||
        token_is(source, i, "goto new throw try virtual dynamic_cast typeid thread_local asm") ||
        (token_is(source, i, "delete") && !token_is(source, i - 1, "=")))
        tokens_refuse(source, i, "'%.*s' is not supported in Metal", own->length, own->start);
    else if (token_is(source, i, "long") && token_is(source, i + 1, "long"))
        tokens_refuse(source, i, "'long long' is not supported in Metal");
    else if (token_is(source, i, "vertex fragment") && own[1].kind != TOKEN_END)
        tokens_refuse(source, i, "'%.*s' is a keyword of Metal, and only kernels are simulated",
                      own->length, own->start);
}

// Such as float, packed_half4, float4x4 or uint32_t.
static bool names_built_in_type(const token *word) {
    static const char *const stems[] = {"void",   "bool",   "char",  "uchar", "short",
                                        "ushort", "int",    "uint",  "long",  "ulong",
                                        "half",   "bfloat", "float", "size",  "unsigned"};
    const char *at = word->start, *end = at + word->length;
    if (!strncmp(at, "packed_", 7) || !strncmp(at, "atomic_", 7))
        at += 7;
    else if (!strncmp(at, "simdgroup_", 10))
        at += 10;
    size_t letters = strspn(at, "abcdefghijklmnopqrstuvwxyz");
    const char *rest = at + letters;
    bool is_sized = end - rest >= 2 && !strncmp(end - 2, "_t", 2) &&
                    rest + strspn(rest, "0123456789") == end - 2;
    bool is_shaped = rest + strspn(rest, "2348x") >= end;
    for (size_t i = 0; i < sizeof stems / sizeof *stems; i++)
        if (strlen(stems[i]) == letters && !strncmp(at, stems[i], letters))
            return is_sized || (is_shaped && strcmp(stems[i], "size") != 0);
    return false;
}

static bool names_struct(const tokens *source, int word) {
    for (int i = 1; i < word; i++)
        if (tokens_equal(source, i, word) && token_is(source, i - 1, "struct class union") &&
            token_is(source, i + 1, "{ : ;"))
            return true;
    return false;
}

// An alias or a template's parameter may carry an address space, so only plain names are judged.
static void refuse_missing_space(const tokens *source, int mark) {
    int type = mark - 1;
    while (token_is(source, type, "const volatile"))
        type--;
    if (source->at[type].kind != TOKEN_WORD)
        return;
    int first = type;
    while (source->at[first - 1].kind == TOKEN_WORD || token_is(source, first - 1, "::"))
        first--;
    if (tokens_find(source, first, mark, SPACES) < mark || token_is(source, first - 1, ". ->"))
        return;
    // A struct's name may also be a variable's, in a product.
    bool may_declare = first < type || token_is(source, mark + 2, "= , )");
    if (names_built_in_type(&source->at[type]) ||
        (may_declare && token_is(source, first - 1, "( , ; {") &&
         (token_is(source, first, "const") || token_is(source, mark + 2, "=") ||
          !source->at[source->at[mark].outer].outer) &&
         names_struct(source, type)))
        tokens_refuse(source, mark, "%s type must have explicit address space qualifier",
                      token_is(source, mark, "*") ? "pointer" : "reference");
}

static bool is_in_function(const tokens *source, int index) {
    int brace = source->at[index].outer;
    if (!token_is(source, brace, "{") || source->at[brace - 1].kind == TOKEN_QUOTED)
        return false;
    for (int i = tokens_statement_start(source, brace); i < brace;
         i = token_is(source, i, "<") ? tokens_skip_angles(source, i) : source->at[i].partner + 1)
        if (token_is(source, i, "struct class union namespace"))
            return false;
    return true;
}

static void refuse_static_variable(const tokens *source, int keyword) {
    int end = tokens_find(source, keyword, source->count - 1, "; = {");
    if (is_in_function(source, keyword) &&
        tokens_find(source, tokens_statement_start(source, keyword), end, "constexpr constant") ==
            end)
        tokens_refuse(
            source, keyword,
            "a variable in a function cannot be static, unless it is constexpr or constant");
}

void rules_hold(const tokens *source) {
    for (int i = 1; i < source->count - 1; i++) {
        if (token_is(source, i, "static"))
            refuse_static_variable(source, i);
        else if (source->at[i].kind == TOKEN_WORD)
            refuse_keywords(source, i);
        else if (token_is(source, i, "* &"))
            refuse_missing_space(source, i);
    }
}
