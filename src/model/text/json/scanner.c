#include "model/text/json/scanner.h"

#include "base/sizes.h"
#include "model/text/unicode.h"

// Zero at the end, or after a fault.
static char peek(const scanner *self) {
    if (self->expected || self->offset == self->source.length)
        return '\0';
    return self->source.data[self->offset];
}

static void fault(scanner *self, const char *expected) {
    if (!self->expected)
        self->expected = expected;
}

static void skip_space(scanner *self) {
    for (char next; (next = peek(self)) == ' ' || next == '\n' || next == '\r' || next == '\t';)
        self->offset++;
}

bool scanner_sees(scanner *self, char symbol) {
    skip_space(self);
    return peek(self) == symbol;
}

void scanner_expect(scanner *self, char symbol) {
    if (scanner_sees(self, symbol))
        self->offset++;
    else
        fault(self, symbol == '"'   ? "a string"
                    : symbol == '{' ? "an object"
                    : symbol == '[' ? "an array"
                    : symbol == ':' ? "a colon"
                    : symbol == ',' ? "a comma"
                                    : "a closing bracket");
}

int64_t scanner_integer(scanner *self) {
    skip_space(self);
    size_t start = self->offset;
    int64_t value = 0;
    for (; peek(self) >= '0' && peek(self) <= '9'; self->offset++)
        value = saturating_add(saturating_mul(value, 10), peek(self) - '0');
    if (self->offset == start)
        fault(self, "a whole number");
    return value;
}

static int32_t read_hex(scanner *self) {
    int32_t value = 0;
    for (int i = 0; i < 4; i++, self->offset++) {
        int digit = hexadecimal_value(peek(self));
        if (digit < 0) {
            fault(self, "a hexadecimal digit");
            return 0;
        }
        value = value * 16 + digit;
    }
    return value;
}

// What follows a backslash.
static int32_t read_escape(scanner *self) {
    static const char names[] = "\"\\/bfnrtu", meanings[] = "\"\\/\b\f\n\r\t";
    const char *name = strchr(names, peek(self));
    if (!name || !*name) {
        fault(self, "an escape");
        return 0;
    }
    self->offset++;
    if (*name != 'u')
        return meanings[name - names];
    int32_t high = read_hex(self), low = 0;
    if (high < 0xd800 || high > 0xdfff)
        return high;
    if (span_starts_with(span_from(self->source, self->offset), span_of("\\u"))) {
        self->offset += 2;
        low = read_hex(self);
    }
    if (high < 0xdc00 && low >= 0xdc00 && low <= 0xdfff)
        return 0x10000 + (high - 0xd800) * 0x400 + (low - 0xdc00);
    fault(self, "a pair of surrogates");
    return 0;
}

// With no `scratch`, the string is only passed.
span scanner_string(scanner *self, text *scratch) {
    scanner_expect(self, '"');
    for (bool has_escapes = false; !self->expected; has_escapes = true) {
        size_t start = self->offset;
        char next;
        while ((uint8_t)(next = peek(self)) >= ' ' && next != '"' && next != '\\')
            self->offset++;
        if (next != '"' && next != '\\')
            break;
        span run = span_between(self->source, start, self->offset++);
        if (next == '"' && (!has_escapes || !scratch))
            return run;
        int32_t code = next == '"' ? 0 : read_escape(self);
        if (!scratch)
            continue;
        scratch->length = has_escapes ? scratch->length : 0;
        text_add_span(scratch, run);
        if (next == '"')
            return span_of_text(scratch);
        utf8_add(scratch, code);
    }
    fault(self, "the end of a string");
    return span_of("");
}

span scanner_skip(scanner *self) {
    skip_space(self);
    size_t start = self->offset;
    for (size_t depth = 0; !self->expected;) {
        char next = peek(self);
        bool closes = next == '}' || next == ']';
        if (depth == 0 && (closes || next == ','))
            break;
        if (next == '\0') {
            fault(self, "the rest of a value");
        } else if (next == '"') {
            scanner_string(self, NULL);
        } else {
            depth = depth + (next == '{' || next == '[') - closes;
            self->offset++;
        }
    }
    return span_between(self->source, start, self->offset);
}

bool scanner_has_item(scanner *self, char open, size_t index) {
    if (index == 0)
        scanner_expect(self, open);
    if (scanner_sees(self, open == '{' ? '}' : ']')) {
        self->offset++;
        return false;
    }
    if (index > 0)
        scanner_expect(self, ',');
    return !self->expected;
}

assay_status scanner_status(const scanner *self, assay_error *error) {
    if (!self->expected)
        return ASSAY_OK;
    if (self->offset == self->source.length)
        return FAIL(error, ASSAY_ERROR_FILE, "the file is cut short");
    return FAIL(error, ASSAY_ERROR_FILE, "expected %s at byte %zu", self->expected, self->offset);
}
