#include "model/text/jinja/lexer.h"

#include <errno.h>
#include <stdlib.h>

#include "base/c_locale.h"
#include "base/sizes.h"
#include "model/text/jinja/string_ops.h"
#include "model/text/unicode.h"

typedef struct lexer {
    sandbox *box;
    traced source;
    size_t offset;
    const lexeme **tail;
} lexer;

// Every line end becomes \n, and the last one is dropped.
static traced with_plain_line_ends(sandbox *box, span source) {
    traced result = NO_TEXT;
    while (source.length > 0) {
        character next = utf8_first(source);
        if (next.code < 0)
            sandbox_fail(box, "it is not valid UTF-8");
        if (next.code == 0)
            sandbox_fail(box, "it has a zero byte, as UTF-16 does");
        source = span_from(source, span_starts_with(source, span_of("\r\n")) ? 2 : next.length);
        bool ends_line = next.code == '\r' || next.code == '\n';
        if (!ends_line || source.length > 0)
            traced_add_character(box, &result, ends_line ? '\n' : next.code, FROM_TEMPLATE);
        box->line += ends_line;
    }
    return result;
}

static span rest_of(const lexer *self) {
    return span_from(traced_span(self->source), self->offset);
}

// A zero byte past the end.
static char peek(const lexer *self, size_t ahead) {
    return (char)(self->offset + ahead < self->source.length ? rest_of(self).data[ahead] : 0);
}

static void advance(lexer *self, size_t bytes) {
    for (; bytes > 0; bytes--)
        self->box->line += self->source.data[self->offset++] == '\n';
}

static bool skip(lexer *self, const char *expected) {
    bool is_there = span_starts_with(rest_of(self), span_of(expected));
    advance(self, is_there ? strlen(expected) : 0);
    return is_there;
}

static void skip_spaces(lexer *self) {
    advance(self, rest_of(self).length - utf8_trim_start(rest_of(self), python_is_space).length);
}

// The lexeme runs from `start` to where the lexer is.
static lexeme *add(lexer *self, lexeme_kind kind, size_t start, object value) {
    lexeme *added = NEW(self->box, lexeme);
    *added = (lexeme){.kind = kind,
                      .line = self->box->line,
                      .spelling = span_between(traced_span(self->source), start, self->offset),
                      .value = value,
                      .next = added};
    *self->tail = added;
    self->tail = &added->next;
    return added;
}

// ---- Within a tag ----

static bool is_digit(char symbol) {
    return symbol >= '0' && symbol <= '9';
}

static bool is_in_name(char symbol) {
    return is_digit(symbol) || symbol == '_' || (symbol & 0x80) ||
           (c_tolower(symbol) >= 'a' && c_tolower(symbol) <= 'z');
}

// At most `most` digits; -1 if there are fewer than `fewest`.
static int64_t read_code(lexer *self, int base, int fewest, int most) {
    int64_t code = 0;
    for (int count = 0; count < most; count++) {
        int digit = hexadecimal_value(peek(self, 0));
        if (digit < 0 || digit >= base)
            return count < fewest ? -1 : code;
        code = code * base + digit;
        advance(self, 1);
    }
    return code;
}

// What follows a backslash. One that begins no escape stands for itself.
static int32_t read_escape(lexer *self) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    char letter = peek(self, 0);
    if (letter >= '0' && letter <= '7')
        return (int32_t)read_code(self, 8, 1, 3);
    if (!letter || !(strchr(letters, letter) || strchr("xuUN", letter)))
        return '\\';
    advance(self, 1);
    if (strchr(letters, letter))
        return meanings[strchr(letters, letter) - letters];
    int digits = letter == 'x' ? 2 : letter == 'u' ? 4 : 8;
    int64_t code = letter == 'N' ? -1 : read_code(self, 16, digits, digits);
    if (code < 0 || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        sandbox_fail(self->box, "a string has a \\%c escape that is not supported", letter);
    return (int32_t)code;
}

static object read_string(lexer *self) {
    int first_line = self->box->line;
    char quote[] = {peek(self, 0), '\0'};
    traced result = NO_TEXT;
    for (advance(self, 1); !skip(self, quote);) {
        if (!peek(self, 0)) {
            self->box->line = first_line;
            sandbox_fail(self->box, "a string is not closed");
        }
        if (skip(self, "\\\n"))
            continue;
        character next = utf8_first(rest_of(self));
        advance(self, next.length);
        traced_add_character(self->box, &result, next.code == '\\' ? read_escape(self) : next.code,
                             FROM_TEMPLATE);
    }
    return string_object(self->box, result);
}

// Adds `lead` characters, and then digits, between which underscores may stand.
static void read_digits(lexer *self, size_t lead, words *digits) {
    for (size_t i = 0; i < lead || is_digit(peek(self, 0)); i++) {
        if (strlen(digits->string) + 1 == sizeof digits->string)
            sandbox_fail(self->box, "a number is too long");
        string_append(digits->string, sizeof digits->string, "%c", peek(self, 0));
        advance(self, peek(self, 1) == '_' && is_digit(peek(self, 2)) ? 2 : 1);
    }
}

static object read_number(lexer *self) {
    bool is_index = self->source.data[self->offset - 1] == '.'; // as in pairs.0.1
    words digits = {""};
    read_digits(self, 0, &digits);
    if (!is_index && peek(self, 0) == '.' && is_digit(peek(self, 1)))
        read_digits(self, 1, &digits);
    size_t lead = peek(self, 1) == '+' || peek(self, 1) == '-' ? 2 : 1;
    if (!is_index && c_tolower(peek(self, 0)) == 'e' && is_digit(peek(self, lead)))
        read_digits(self, lead, &digits);
    if (strpbrk(digits.string, ".eE"))
        return float_object(c_strtod(digits.string, NULL));
    errno = 0;
    int64_t integer = strtoll(digits.string, NULL, 10);
    if (errno)
        sandbox_fail(self->box, "%s does not fit in 64 bits", digits.string);
    return integer_object(integer);
}

static void read_symbol(lexer *self) {
    static const char *const pairs[] = {"==", "!=", "<=", ">=", "//", "**"};
    for (int i = 0; i < COUNT_OF(pairs); i++)
        if (skip(self, pairs[i]))
            return;
    if (!strchr("+-*/%~<>=()[]{}.,:|", peek(self, 0)))
        sandbox_fail(self->box, "unexpected '%c'", peek(self, 0));
    advance(self, 1);
}

static void read_lexeme(lexer *self) {
    size_t start = self->offset;
    char first = peek(self, 0);
    if (first == '"' || first == '\'' || is_digit(first)) {
        object value = is_digit(first) ? read_number(self) : read_string(self);
        add(self, LEX_LITERAL, start, value);
    } else if (is_in_name(first)) {
        while (is_in_name(peek(self, 0)))
            advance(self, 1);
        add(self, LEX_NAME, start,
            string_object(self->box, traced_between(self->source, start, self->offset)));
    } else {
        read_symbol(self);
        add(self, LEX_SYMBOL, start, NONE);
    }
}

// ---- Tags ----

// `closer` is "}}", "%}" or "#}". A minus before it takes all the white space that follows, and a
// plus none. Otherwise statements and comments take one line end.
static bool skip_closer(lexer *self, const char *closer) {
    bool is_block = *closer != '}';
    char sign = peek(self, 0);
    size_t lead = sign == '-' || (sign == '+' && is_block);
    if (peek(self, lead) != closer[0] || peek(self, lead + 1) != closer[1])
        return false;
    advance(self, lead + 2);
    if (sign == '-')
        skip_spaces(self);
    else if (is_block && sign != '+')
        skip(self, "\n");
    return true;
}

static _Noreturn void fail_unclosed(lexer *self, int line, const char *closer) {
    self->box->line = line;
    sandbox_fail(self->box, "there is no %s for what opens here", closer);
}

static void read_tag(lexer *self, lexeme_kind opener, const char *closer) {
    int first_line = add(self, opener, self->offset, NONE)->line, open_braces = 0;
    while (true) {
        skip_spaces(self);
        int line = self->box->line;
        if (open_braces == 0 && skip_closer(self, closer)) {
            lexeme *added = add(self, LEX_CLOSE, self->offset, NONE);
            added->spelling = span_of(closer);
            added->line = line;
            return;
        }
        if (!peek(self, 0))
            fail_unclosed(self, first_line, closer);
        open_braces += (peek(self, 0) == '{') - (peek(self, 0) == '}' && open_braces > 0);
        read_lexeme(self);
    }
}

static void skip_comment(lexer *self) {
    int first_line = self->box->line;
    for (; !skip_closer(self, "#}"); advance(self, 1))
        if (!peek(self, 0))
            fail_unclosed(self, first_line, "#}");
}

// Adds the text from `start` to the tag that the lexer is at, less what that tag takes: with a
// minus all white space, and for a statement or a comment its indentation.
static void add_text(lexer *self, size_t start) {
    span before = span_between(traced_span(self->source), start, self->offset);
    size_t length = before.length, trimmed = utf8_trim_end(before, python_is_space).length;
    if (peek(self, 2) == '-') {
        length = trimmed;
    } else if (peek(self, 0) && peek(self, 1) != '{' && peek(self, 2) != '+') {
        size_t line_start = length;
        while (line_start > trimmed && before.data[line_start - 1] != '\n')
            line_start--;
        if (start + line_start == 0 || self->source.data[start + line_start - 1] == '\n')
            length = line_start;
    }
    if (length > 0)
        add(self, LEX_TEXT, start,
            string_object(self->box, traced_between(self->source, start, start + length)));
}

static void skip_opener(lexer *self) {
    advance(self, peek(self, 2) == '-' || peek(self, 2) == '+' ? 3 : 2);
}

// Whether the lexer is at a statement that is only `word`. It stays where it is.
static bool is_at_statement(const lexer *self, const char *word) {
    if (peek(self, 0) != '{' || peek(self, 1) != '%')
        return false;
    int line = self->box->line;
    lexer ahead = *self;
    skip_opener(&ahead);
    skip_spaces(&ahead);
    bool is_there = skip(&ahead, word);
    skip_spaces(&ahead);
    is_there = is_there && skip_closer(&ahead, "%}");
    self->box->line = line;
    return is_there;
}

static void read_raw(lexer *self) {
    int first_line = self->box->line;
    while (!skip(self, "%}"))
        advance(self, 1);
    if (self->source.data[self->offset - 3] == '-')
        skip_spaces(self);
    size_t start = self->offset;
    for (; !is_at_statement(self, "endraw"); advance(self, 1))
        if (!peek(self, 0))
            fail_unclosed(self, first_line, "endraw");
    add_text(self, start);
    while (!skip_closer(self, "%}"))
        advance(self, 1);
}

const lexeme *jinja_lex(sandbox *box, span source) {
    box->line = 1;
    if (source.length > JINJA_MOST_SOURCE_BYTES)
        sandbox_fail(box, "it is longer than %d MiB", JINJA_MOST_SOURCE_BYTES >> 20);
    const lexeme *first = NULL;
    lexer self = {.box = box, .source = with_plain_line_ends(box, source), .tail = &first};
    box->line = 1;
    while (peek(&self, 0)) {
        size_t start = self.offset;
        while (peek(&self, 0) &&
               !(peek(&self, 0) == '{' && peek(&self, 1) && strchr("{%#", peek(&self, 1))))
            advance(&self, 1);
        add_text(&self, start);
        char opener = peek(&self, 1);
        if (is_at_statement(&self, "raw")) {
            read_raw(&self);
        } else if (opener) {
            skip_opener(&self);
            if (opener == '#')
                skip_comment(&self);
            else if (opener == '%')
                read_tag(&self, LEX_OPEN_STATEMENT, "%}");
            else
                read_tag(&self, LEX_OPEN_OUTPUT, "}}");
        }
    }
    add(&self, LEX_END, self.offset, NONE);
    return first;
}
