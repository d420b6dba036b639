#include "model/text/unicode.h"

#include <utf8proc.h>

character utf8_first(span string) {
    const uint8_t *bytes = (const uint8_t *)string.data;
    uint8_t lead = bytes[0];
    if (lead < 0x80)
        return (character){lead, 1};
    if (lead < 0xc2 || lead > 0xf4)
        return (character){UTF8_INVALID, 1};
    size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    // The second byte's range rules out long forms, surrogates and codes beyond U+10FFFF.
    int low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    int high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    int32_t code = lead & (0x7f >> length);
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xbf) {
        if (i == string.length)
            return (character){UTF8_INCOMPLETE, i};
        if (bytes[i] < low || bytes[i] > high)
            return (character){UTF8_INVALID, i};
        code = code << 6 | (bytes[i] & 0x3f);
    }
    return (character){code, length};
}

character utf8_last(span string) {
    for (size_t length = 1; length <= 4 && length <= string.length; length++) {
        character last = utf8_first(span_from(string, string.length - length));
        if (last.code >= 0 && last.length == length)
            return last;
    }
    return (character){UTF8_INVALID, 1};
}

static size_t valid_length(span string) {
    size_t length = 0;
    while (length < string.length) {
        character next = utf8_first(span_from(string, length));
        if (next.code < 0)
            break;
        length += next.length;
    }
    return length;
}

bool utf8_is_valid(span string) {
    return valid_length(string) == string.length;
}

void utf8_add(text *out, int32_t code) {
    uint8_t bytes[4];
    text_add_bytes(out, bytes, (size_t)utf8proc_encode_char(code, bytes));
}

void utf8_add_repaired(text *out, span string) {
    while (true) {
        size_t valid = valid_length(string);
        text_add_bytes(out, string.data, valid);
        if (valid == string.length)
            return;
        text_add_span(out, span_of(REPLACEMENT_CHARACTER));
        string = span_from(string, valid + utf8_first(span_from(string, valid)).length);
    }
}

bool unicode_is_space(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// Letters, marks, digits, letter numbers, connectors such as "_", and the two joiners.
bool unicode_is_word(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || code == 0x200c || code == 0x200d;
}

span utf8_trim_start(span string, character_class *is_trimmed) {
    while (string.length > 0 && is_trimmed(utf8_first(string).code))
        string = span_from(string, utf8_first(string).length);
    return string;
}

span utf8_trim_end(span string, character_class *is_trimmed) {
    while (string.length > 0 && is_trimmed(utf8_last(string).code))
        string.length -= utf8_last(string).length;
    return string;
}

// A byte that is a visible character of Latin-1 stands for itself. The others follow U+00FF in
// order: 33 up to the space, 34 from DEL to the no-break space, and the soft hyphen.
enum { FIRST_LOW = 0x100, FIRST_HIGH = FIRST_LOW + 33, SOFT_HYPHEN = FIRST_HIGH + 34 };

int32_t spelling_of_byte(uint8_t byte) {
    if (byte <= ' ')
        return FIRST_LOW + byte;
    if (byte >= 0x7f && byte <= 0xa0)
        return FIRST_HIGH + byte - 0x7f;
    return byte == 0xad ? SOFT_HYPHEN : byte;
}

int byte_of_spelling(int32_t code) {
    if (code < 0 || code > SOFT_HYPHEN)
        return -1;
    if (code < FIRST_LOW)
        return spelling_of_byte((uint8_t)code) == code ? code : -1;
    if (code < FIRST_HIGH)
        return code - FIRST_LOW;
    return code == SOFT_HYPHEN ? 0xad : code - FIRST_HIGH + 0x7f;
}
