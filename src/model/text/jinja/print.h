// Values as text. Brackets, quotes and commas count as FROM_CALLER, whose data decides where they
// go.
#pragma once

#include "model/text/jinja/values.h"

typedef struct json_style {
    bool is_ascii, is_indented;
    traced indent, after_item, after_key;
    bool sorts_keys;
} json_style;

// Python's str, repr and json.dumps.
traced object_text(sandbox *box, object self);
traced object_repr(sandbox *box, object self);
traced object_json(sandbox *box, object self, const json_style *style);

// format.c: `pattern % values`, and pattern.format(...).
traced format_with_percent(sandbox *box, traced pattern, object values);
traced format_with_braces(sandbox *box, traced pattern, const list *values, const dict *named);
