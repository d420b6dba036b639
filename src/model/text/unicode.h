// UTF-8 that may be damaged, the classes of characters that tokenizers ask about, and the
// characters by which vocabularies spell bytes and spaces.
#pragma once

#include "model/text/span.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
#define SPACE_MARK "\xe2\x96\x81" // U+2581, SentencePiece's space

enum { UTF8_INVALID = -1, UTF8_INCOMPLETE = -2 };

typedef struct character {
    int32_t code; // or UTF8_INVALID; or UTF8_INCOMPLETE, if more bytes could make it valid
    size_t length;
} character;

// `string` must not be empty. What is invalid is as long as the Unicode standard recommends: the
// most bytes that begin some valid character, or else one.
character utf8_first(span string);
character utf8_last(span string);

bool utf8_is_valid(span string);
void utf8_add(text *out, int32_t code);

// Appends `string` with U+FFFD for each invalid sequence.
void utf8_add_repaired(text *out, span string);

// -1 for anything but a hexadecimal digit.
static inline int hexadecimal_value(int digit) {
    int letter = digit | 0x20;
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

typedef bool character_class(int32_t code);
character_class unicode_is_space, unicode_is_word;

span utf8_trim_start(span string, character_class *is_trimmed);
span utf8_trim_end(span string, character_class *is_trimmed);

// Appends valid UTF-8 in one of the four normal forms.
void unicode_add_normalized(text *out, span string, bool compatible, bool composed);

// Byte-level vocabularies write each byte as a visible character below this code.
enum { SPELLING_END = 0x144 };

int32_t spelling_of_byte(uint8_t byte);
int byte_of_spelling(int32_t code); // -1 if it spells none
