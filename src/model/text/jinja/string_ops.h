// What Python does with strings. Every character keeps its origin, whatever becomes of it.
#pragma once

#include "model/text/jinja/values.h"

typedef enum string_end { AT_START = 1, AT_END = 2, AT_BOTH = AT_START | AT_END } string_end;

typedef enum letter_case {
    CASE_UPPER,
    CASE_LOWER,
    CASE_CAPITAL,
    CASE_TITLE,       // str.title, for which a word begins after anything but a letter
    CASE_TITLE_WORDS, // the filter, for which it begins after a space, a hyphen or a bracket
} letter_case;

#define NOT_FOUND SIZE_MAX

// Python's white space, which includes the four separators of ASCII.
bool python_is_space(int32_t code);

// Removes the first character of `rest`, which must have one, and returns it.
traced traced_take_character(traced *rest);
size_t traced_count_characters(sandbox *box, traced self);
size_t traced_offset_of(sandbox *box, traced self, size_t characters); // at most its length

// The offset in bytes of the `part` that is nearest to an end.
size_t traced_find(sandbox *box, traced self, traced part, string_end from);

// Unset `characters` or `separator` mean white space, and a negative `most` is no limit.
traced traced_strip(sandbox *box, traced self, object characters, string_end ends);
list *traced_split(sandbox *box, traced self, object separator, int64_t most, string_end from);
list *traced_split_lines(sandbox *box, traced self, bool keeps_ends);
traced traced_replace(sandbox *box, traced self, traced old, traced fresh, int64_t most);
traced traced_change_case(sandbox *box, traced self, letter_case wanted);
bool traced_has_case(sandbox *box, traced self, letter_case wanted); // upper or lower
traced traced_escape_html(sandbox *box, traced self);
