#include "files/python_literal.h"

#include <ctype.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/sizes.h"
#include "base/text.h"

// The next character, in lower case; 0 at the end.
static int peek(const cursor *in) {
    return in->left ? c_tolower(*in->next) : 0;
}

static bool take_exactly(cursor *in, const char *token) {
    size_t length = strlen(token);
    bool found = length <= in->left && memcmp(in->next, token, length) == 0;
    cursor_take(in, found ? length : 0);
    return found;
}

static bool take_letter(cursor *in, char letter) {
    bool found = peek(in) == letter;
    cursor_take(in, found ? 1 : 0);
    return found;
}

static void skip_space(cursor *in) {
    for (bool in_comment = false; in->left > 0; cursor_take(in, 1)) {
        int next = peek(in);
        in_comment = next == '#' || (in_comment && next != '\n');
        if (!in_comment && !c_isspace(next) && next != '\\') // a backslash joins two lines
            return;
    }
}

bool python_take(cursor *in, const char *token) {
    skip_space(in);
    return take_exactly(in, token);
}

// Returns the quotes that will close the string; NULL if none opens here.
static const char *take_opening_quotes(cursor *in) {
    static const char *const quotes[] = {"'''", "\"\"\"", "'", "\""};
    skip_space(in);
    cursor after = *in;
    if (!take_letter(&after, 'u'))
        take_letter(&after, 'r');
    for (int i = 0; i < COUNT_OF(quotes); i++) {
        if (take_exactly(&after, quotes[i])) {
            *in = after;
            return quotes[i];
        }
    }
    return NULL;
}

bool python_take_string(cursor *in, char *string, size_t capacity) {
    *string = 0;
    const char *quotes = take_opening_quotes(in);
    if (!quotes)
        return false;
    for (; quotes; quotes = take_opening_quotes(in)) { // Python joins neighbouring strings
        for (; !take_exactly(in, quotes); cursor_take(in, 1)) {
            if (peek(in) == 0)
                return false;
            string_append(string, capacity, "%c", *in->next);
        }
    }
    return true;
}

static int take_base(cursor *in) {
    cursor after = *in;
    if (!take_letter(&after, '0'))
        return 10;
    int letter = peek(&after);
    int base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    if (base != 10)
        cursor_take(in, 2);
    return base;
}

bool python_take_size(cursor *in, int64_t *size) {
    python_take(in, "+");
    skip_space(in);
    int base = take_base(in);
    bool found = false;
    for (*size = 0;; found = true) {
        take_letter(in, '_');
        int next = peek(in);
        int digit = isdigit(next) ? next - '0' : isxdigit(next) ? next - 'a' + 10 : base;
        if (digit >= base)
            break;
        *size = saturating_add(saturating_mul(*size, base), digit);
        cursor_take(in, 1);
    }
    python_take(in, "L"); // Python 2's long integers
    return found;
}

bool python_at_end(cursor *in) {
    skip_space(in);
    return in->left == 0;
}
