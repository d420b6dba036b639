#include "model/text/jinja/string_ops.h"

#include <utf8proc.h>

#include "model/text/unicode.h"

enum { SHARP_S = 0xdf };

bool python_is_space(int32_t code) {
    return unicode_is_space(code) || (code >= 0x1c && code <= 0x1f);
}

static int32_t code_of(traced character) {
    return utf8_first(traced_span(character)).code;
}

traced traced_take_character(traced *rest) {
    traced first = traced_between(*rest, 0, utf8_first(traced_span(*rest)).length);
    *rest = traced_from(*rest, first.length);
    return first;
}

static traced character_at(traced self, string_end end) {
    return end == AT_START ? traced_take_character(&self)
                           : traced_from(self, self.length - utf8_last(traced_span(self)).length);
}

static traced without(traced self, size_t bytes, string_end end) {
    return end == AT_START ? traced_from(self, bytes)
                           : traced_between(self, 0, self.length - bytes);
}

static bool begins_character(char byte) {
    return (byte & 0xc0) != 0x80;
}

size_t traced_count_characters(sandbox *box, traced self) {
    sandbox_scan(box, self.length);
    size_t count = 0;
    for (size_t i = 0; i < self.length; i++)
        count += begins_character(self.data[i]);
    return count;
}

size_t traced_offset_of(sandbox *box, traced self, size_t characters) {
    size_t offset = 0;
    while (offset < self.length && !(begins_character(self.data[offset]) && characters-- == 0))
        offset++;
    sandbox_scan(box, offset);
    return offset;
}

size_t traced_find(sandbox *box, traced self, traced part, string_end from) {
    if (part.length > self.length)
        return NOT_FOUND;
    size_t last = self.length - part.length;
    for (size_t tried = 0; tried <= last; tried++) {
        size_t offset = from == AT_START ? tried : last - tried;
        if (tried % 16 == 0)
            sandbox_step(box, 1);
        if (part.length > 0 && self.data[offset] != *part.data)
            continue;
        sandbox_scan(box, part.length);
        if (memcmp(self.data + offset, part.data, part.length) == 0)
            return offset;
    }
    return NOT_FOUND;
}

// Removes characters from one end for as long as their being among `characters` is `wanted`.
static traced skip(sandbox *box, traced self, object characters, bool wanted, string_end end) {
    while (self.length > 0) {
        sandbox_step(box, 1);
        traced next = character_at(self, end);
        bool is_among = is_unset(characters) ? python_is_space(code_of(next))
                                             : traced_find(box, object_string(box, characters),
                                                           next, AT_START) != NOT_FOUND;
        if (is_among != wanted)
            break;
        self = without(self, next.length, end);
    }
    return self;
}

traced traced_strip(sandbox *box, traced self, object characters, string_end ends) {
    if (ends & AT_START)
        self = skip(box, self, characters, true, AT_START);
    return ends & AT_END ? skip(box, self, characters, true, AT_END) : self;
}

static void split_at_spaces(sandbox *box, traced self, int64_t most, string_end from, list *out) {
    while ((self = skip(box, self, NONE, true, from)).length > 0) {
        traced rest = (int64_t)out->count == most ? NO_TEXT : skip(box, self, NONE, false, from);
        list_add(box, out, string_object(box, without(self, rest.length, AT_BOTH ^ from)));
        self = rest;
    }
}

static void split_at(sandbox *box, traced self, traced separator, int64_t most, string_end from,
                     list *out) {
    if (separator.length == 0)
        sandbox_fail(box, "the separator is empty");
    while ((int64_t)out->count != most) {
        size_t offset = traced_find(box, self, separator, from);
        if (offset == NOT_FOUND)
            break;
        traced before = traced_between(self, 0, offset);
        traced after = traced_from(self, offset + separator.length);
        list_add(box, out, string_object(box, from == AT_START ? before : after));
        self = from == AT_START ? after : before;
    }
    list_add(box, out, string_object(box, self));
}

list *traced_split(sandbox *box, traced self, object separator, int64_t most, string_end from) {
    list *parts = NEW(box, list);
    if (is_unset(separator))
        split_at_spaces(box, self, most, from, parts);
    else
        split_at(box, self, object_string(box, separator), most, from, parts);
    for (size_t i = 0; from == AT_END && i < parts->count / 2; i++) {
        object first = parts->items[i];
        parts->items[i] = parts->items[parts->count - 1 - i];
        parts->items[parts->count - 1 - i] = first;
    }
    return parts;
}

static bool ends_line(int32_t code) {
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

list *traced_split_lines(sandbox *box, traced self, bool keeps_ends) {
    list *lines = NEW(box, list);
    sandbox_step(box, self.length);
    for (traced rest = self; rest.length > 0;) {
        size_t length = self.length - rest.length;
        int32_t code = code_of(traced_take_character(&rest));
        if (code == '\r' && rest.length > 0 && *rest.data == '\n')
            traced_take_character(&rest);
        if (!ends_line(code) && rest.length > 0)
            continue;
        if (keeps_ends || !ends_line(code))
            length = self.length - rest.length;
        list_add(box, lines, string_object(box, traced_between(self, 0, length)));
        self = rest;
    }
    return lines;
}

traced traced_replace(sandbox *box, traced self, traced old, traced fresh, int64_t most) {
    traced result = NO_TEXT;
    for (int64_t count = 0; count != most; count++) {
        size_t offset = traced_find(box, self, old, AT_START);
        if (offset == NOT_FOUND)
            break;
        traced_add(box, &result, traced_between(self, 0, offset));
        traced_add(box, &result, fresh);
        self = traced_from(self, offset + old.length);
        if (old.length == 0 && self.length == 0)
            break;
        if (old.length == 0) // which is found before every character
            traced_add(box, &result, traced_take_character(&self));
    }
    traced_add(box, &result, self);
    return result;
}

static bool has_case(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

// `previous` is -1 at the start.
static bool takes_capital(letter_case wanted, int32_t previous) {
    if (wanted == CASE_UPPER || wanted == CASE_LOWER)
        return wanted == CASE_UPPER;
    if (previous < 0 || wanted == CASE_CAPITAL)
        return previous < 0;
    if (wanted == CASE_TITLE)
        return !has_case(previous);
    return python_is_space(previous) ||
           (previous > 0 && previous < 0x80 && strchr("-({[<", previous));
}

traced traced_change_case(sandbox *box, traced self, letter_case wanted) {
    traced result = NO_TEXT;
    for (int32_t previous = -1, code; self.length > 0; previous = code) {
        traced next = traced_take_character(&self);
        code = code_of(next);
        text_origin origin = traced_origin(next);
        if (!takes_capital(wanted, previous))
            traced_add_character(box, &result, utf8proc_tolower(code), origin);
        else if (code == SHARP_S)
            traced_add_span(box, &result, span_of(wanted == CASE_UPPER ? "SS" : "Ss"), origin);
        else
            traced_add_character(box, &result, utf8proc_toupper(code), origin);
    }
    return result;
}

bool traced_has_case(sandbox *box, traced self, letter_case wanted) {
    utf8proc_category_t category =
        wanted == CASE_UPPER ? UTF8PROC_CATEGORY_LU : UTF8PROC_CATEGORY_LL;
    bool has_letters = false;
    sandbox_step(box, self.length);
    while (self.length > 0) {
        int32_t code = code_of(traced_take_character(&self));
        if (has_case(code) && utf8proc_category(code) != category)
            return false;
        has_letters = has_letters || has_case(code);
    }
    return has_letters;
}

traced traced_escape_html(sandbox *box, traced self) {
    static const char *const entities[0x80] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&#34;", ['\''] = "&#39;"};
    traced result = NO_TEXT;
    while (self.length > 0) {
        traced next = traced_take_character(&self);
        int32_t code = code_of(next);
        if (code >= 0 && code < 0x80 && entities[code])
            traced_add_span(box, &result, span_of(entities[code]), traced_origin(next));
        else
            traced_add(box, &result, next);
    }
    return result;
}
