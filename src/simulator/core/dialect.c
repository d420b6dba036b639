// Edits what is MSL and not C++: literals, attributes, a kernel's threadgroup variables, and the
// uses of address spaces that clang does not know.
#include <string.h>

#include "simulator/core/translation.h"
#include "simulator/msl/abi.h"

#define SPACES "device constant threadgroup thread"

// 1.0 is a float, 1.0h a half, and 1.0bf a bfloat.
static void edit_literal(token *number) {
    const char *start = number->start, *end = start + number->length;
    bool is_hexadecimal = number->length > 2 && (start[1] | ' ') == 'x';
    if (start + strcspn(start, is_hexadecimal ? "pP" : ".eE") >= end)
        return;
    const char *suffix = end;
    while (strchr("hHbBfF", suffix[-1]))
        suffix--;
    if (suffix == end)
        text_add(&number->after, "f");
    else if ((*suffix | ' ') != 'f')
        text_add(&number->before, "%.*s%s", (int)(suffix - start), start,
                 (*suffix | ' ') == 'h' ? "f16" : "_bf");
    number->is_dropped = number->before.length > 0;
}

// The ) before it, if the address space at `index` is that of a method's object; otherwise 0.
static int method_qualified_by(const tokens *source, int index) {
    int before = index - 1, after = index + 1;
    while (token_is(source, before, "const volatile"))
        before--;
    while (token_is(source, after, "const volatile"))
        after++;
    return token_is(source, before, ")") && token_is(source, after, "{ : ; = -> noexcept") ? before
                                                                                           : 0;
}

static int end_of_member(const tokens *source, int index) {
    for (;;) {
        index = source->at[tokens_find(source, index, source->count - 1, "; {")].partner;
        if (!token_is(source, index, "}") || !token_is(source, index + 1, ", {"))
            return index + (index < source->count - 1);
        index++; // those braces were a member's initializer
    }
}

static bool is_const_method(const tokens *source, int parenthesis) {
    for (int i = parenthesis + 1; token_is(source, i, "const volatile " SPACES); i++)
        if (token_is(source, i, "const"))
            return true;
    return false;
}

static bool has_earlier_twin(const tokens *source, int start, int parenthesis) {
    int length = parenthesis + 1 - start, parameters = source->at[parenthesis].partner;
    for (int other = source->at[start].outer + 1; other + length <= start; other++) {
        int same = 0;
        while (same < length &&
               (tokens_equal(source, other + same, start + same) ||
                (start + same < parameters && token_is(source, other + same, SPACES) &&
                 token_is(source, start + same, SPACES))))
            same++;
        if (same == length && source->at[other].outer == source->at[start].outer &&
            tokens_statement_start(source, other) == other &&
            is_const_method(source, other + length - 1) == is_const_method(source, parenthesis))
            return true;
    }
    return false;
}

// Here a method takes an object in any address space, so the first of such overloads serves for
// all.
static void edit_method(tokens *source, int index, int parenthesis) {
    int start = tokens_statement_start(source, index);
    if (has_earlier_twin(source, start, parenthesis))
        tokens_drop(source, start, end_of_member(source, index));
    else
        tokens_drop(source, index, index + 1);
}

// kernels.c reads Metal's attributes from the tokens as they were written.
static void edit_attribute(tokens *source, int index) {
    int end = source->at[index].partner + 1;
    if (token_is(source, index + 2, "clang gnu maybe_unused nodiscard fallthrough deprecated"))
        return;
    tokens_drop(source, index, end);
    if (tokens_find(source, index + 2, end - 2, "kernel") < end - 2)
        text_add(&source->at[index].before, "inline ");
}

// The name that is declared after an address space, if it is no pointer or reference; otherwise 0.
static int name_declared(const tokens *source, int space) {
    for (int i = space + 1;;) {
        if (token_is(source, i, "<"))
            i = tokens_skip_angles(source, i);
        else if (token_is(source, i, "alignas __attribute__ decltype"))
            i = source->at[i + 1].partner + 1;
        else if (source->at[i].kind != TOKEN_WORD && !token_is(source, i, "::"))
            return 0;
        else if (token_is(source, ++i, "[ , ; = {"))
            return i - 1;
    }
}

// clang would give the address space of `device float x[4]` to the parameter itself.
static void edit_array_parameter(tokens *source, int space) {
    int name = name_declared(source, space);
    if (!name || !token_is(source, name + 1, "[") || tokens_open_attribute(source, name + 1))
        return;
    text_add(&source->at[name].before, "(*");
    text_add(&source->at[name].after, ")");
    tokens_drop(source, name + 1, source->at[name + 1].partner + 1);
}

static bool is_lone_integer(const tokens *source, int index) {
    const token *own = &source->at[index];
    return own->kind == TOKEN_NUMBER && (int)strspn(own->start, "0123456789") == own->length &&
           token_is(source, index + 1, ": ; , ) ] }");
}

// Each operand follows its mark. A number is left as it is, since a 0 may be a null pointer.
static void wrap_operand(tokens *source, int mark, int other_mark) {
    if (source->at[mark + 1].kind != TOKEN_NUMBER)
        text_add(&source->at[mark].after,
                 " __msl::operand<%s>() =", is_lone_integer(source, other_mark + 1) ? "true" : "");
}

// To clang, the two results of `c ? x[i] : float4(0)` differ in type if x is `const device`. An
// assignment takes in the whole of each, so their ends need not be found.
static void edit_conditional(tokens *source, int question) {
    int outer = source->at[question].outer, start = tokens_statement_start(source, question);
    int end = outer ? source->at[outer].partner : source->count - 1, colon = question;
    if (token_is(source, outer, "{") &&
        tokens_find(source, start, question, "= return") == question)
        return; // its results may be void
    for (int open = 1; open && colon < end;) {
        colon = tokens_find(source, colon + 1, end, "? :");
        open += token_is(source, colon, "?") ? 1 : -1;
    }
    if (colon < end && colon > question + 1) {
        wrap_operand(source, question, colon);
        wrap_operand(source, colon, question);
    }
}

// Whether [from, to) is a type such as `const thread float *`.
static bool points_to_thread(const tokens *source, int from, int to) {
    int space = tokens_find(source, from, to, "thread");
    return space < to && token_is(source, to - 1, "* &") &&
           tokens_find(source, space + 1, to, SPACES) == to;
}

static void edit_named_cast(tokens *source, int keyword) {
    int operand = tokens_skip_angles(source, keyword + 1);
    if (!token_is(source, operand, "(") || !points_to_thread(source, keyword + 2, operand - 1))
        return;
    text *call = &source->at[operand].before;
    text_add(call, "(__msl::in_thread");
    tokens_quote(source, keyword + 1, operand, call);
    text_add(&source->at[source->at[operand].partner].after, ")");
}

// A list of parameters may look the same, but no operand follows it.
static void edit_plain_cast(tokens *source, int open) {
    int close = source->at[open].partner;
    bool has_operand =
        token_is(source, close + 1, "( & *") ||
        (source->at[close + 1].kind == TOKEN_WORD &&
         !token_is(source, close + 1, "const volatile noexcept __attribute__ " SPACES));
    if (!has_operand || !points_to_thread(source, open + 1, close) ||
        (source->at[open - 1].kind == TOKEN_WORD && !token_is(source, open - 1, "return else")))
        return;
    text *cast = &source->at[close].after;
    text_add(cast, "(__msl::thread_cast<");
    tokens_quote(source, open + 1, close, cast);
    text_add(cast, ">)");
}

void dialect_edit(tokens *source) {
    for (int i = 1; i < source->count - 1; i++) {
        if (source->at[i].is_dropped)
            continue;
        if (source->at[i].kind == TOKEN_NUMBER) {
            edit_literal(&source->at[i]);
        } else if (token_is(source, i, "?")) {
            edit_conditional(source, i);
        } else if (token_is(source, i, "(")) {
            edit_plain_cast(source, i);
        } else if (token_is(source, i, "reinterpret_cast static_cast const_cast")) {
            edit_named_cast(source, i);
        } else if (tokens_open_attribute(source, i)) {
            edit_attribute(source, i);
        } else if (token_is(source, i, SPACES)) {
            int parenthesis = method_qualified_by(source, i);
            if (parenthesis)
                edit_method(source, i, parenthesis);
            else if (token_is(source, source->at[i].outer, "("))
                edit_array_parameter(source, i);
        }
    }
}

// `threadgroup float a[8];` becomes a type of that form, and a reference to one in a region.
static void edit_threadgroup_variables(tokens *source, int start, int space, int name,
                                       threadgroup_variables *found) {
    int end = tokens_find(source, name, source->count - 1, ";");
    for (int i = start; i < end; i++)
        if (token_is(source, i, "alignas")) // every region is aligned for any type
            tokens_drop(source, i, source->at[i + 1].partner + 1);
    text_add(&source->at[space].before, "typedef ");

    for (; name < end; name = tokens_find(source, name, end, ",") + 1) {
        const token *own = &source->at[name];
        int region = MSL_MOST_ARGUMENTS + found->count;
        if (region == MSL_REGIONS) {
            tokens_refuse(source, name, "the simulator takes at most %d threadgroup variables",
                          found->count);
            return;
        }
        found->names[found->count++] = name;
        // Apple's compiler takes an initializer, but nothing says which thread stores it, or when.
        int next = tokens_find(source, name, end, ",");
        tokens_drop(source, tokens_find(source, name, next, "= {"), next);
        text_add(&source->at[name].after, "__type");
        text_add(&source->at[end].after,
                 " auto &%.*s = *(%.*s__type *)__msl_array(%d, sizeof(%.*s__type));", own->length,
                 own->start, own->length, own->start, region, own->length, own->start);
    }
}

threadgroup_variables dialect_edit_kernel_body(tokens *source, int brace) {
    threadgroup_variables found = {0};
    for (int i = brace; i < source->at[brace].partner; i++) {
        if (!token_is(source, i, "threadgroup constant") ||
            !token_is(source, source->at[i].outer, "{"))
            continue;
        int start = tokens_statement_start(source, i), name = name_declared(source, i);
        if (!name || tokens_find(source, start, i, "typedef using = < return") < i)
            continue;
        if (token_is(source, i, "threadgroup"))
            edit_threadgroup_variables(source, start, i, name, &found);
        else if (tokens_find(source, start, name, "static") == name)
            text_add(&source->at[i].before, "static ");
    }
    return found;
}
