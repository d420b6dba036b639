// The functions that every template can call: three of Jinja's, and the two that transformers adds.
#include <locale.h>
#include <time.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "model/text/jinja/builtins.h"
#include "model/text/jinja/print.h"
#include "model/text/unicode.h"

enum { MOST_RANGE = 100000 }; // as in Jinja's sandbox

static object global_range(const call *self) {
    bool has_start = !is_left_out(self->at[1]);
    int64_t next = has_start ? object_integer(self->box, self->at[0]) : 0;
    int64_t stop = object_integer(self->box, self->at[has_start]), step = call_integer(self, 2, 1);
    if (step == 0)
        sandbox_fail(self->box, "a range's step is 0");
    list *items = NEW(self->box, list);
    while (step > 0 ? next < stop : next > stop) {
        if (items->count == MOST_RANGE)
            sandbox_fail(self->box, "a range has more than %d items", MOST_RANGE);
        list_add(self->box, items, integer_object(next));
        if (__builtin_add_overflow(next, step, &next))
            break;
    }
    return list_object(IS_VIEW, items);
}

static void add_pairs(sandbox *box, dict *out, const list *pairs) {
    for (size_t i = 0; i < pairs->count; i++) {
        const list *pair = object_items(box, pairs->items[i]);
        if (pair->count != 2)
            sandbox_fail(box, "a dict is made of pairs");
        dict_set(box, out, pair->items[0], pair->items[1]);
    }
}

// The variant is the kind of the result.
static object global_dict(const call *self) {
    sandbox *box = self->box;
    dict *result = NEW(box, dict);
    for (size_t i = 0; i < self->given->positional.count; i++) {
        object source = self->given->positional.items[i];
        add_pairs(box, result,
                  source.kind == IS_DICT ? dict_pairs(box, source.dict)
                                         : object_items(box, source));
    }
    add_pairs(box, result, dict_pairs(box, &self->given->named));
    return (object){(object_kind)self->variant, .dict = result};
}

static object global_raise_exception(const call *self) {
    sandbox_raise(self->box, traced_span(object_text(self->box, self->at[0])));
}

// In English, whatever the program's locale.
static object global_strftime_now(const call *self) {
    traced given = object_string(self->box, self->at[0]);
    char format[256] = "", date[2048];
    if (given.length >= sizeof format)
        sandbox_fail(self->box, "a date's format is longer than %zu bytes", sizeof format - 1);
    memcpy(format, given.data, given.length);
    sandbox_step(self->box, sizeof date);
    struct tm now;
    localtime_r(&(time_t){time(NULL)}, &now);
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        sandbox_fail(self->box, "the C locale is not available");
    span written = {date, strftime_l(date, sizeof date, format, &now, plain)};
    freelocale(plain);
    if (!utf8_is_valid(written) || (written.length == 0 && given.length > 0))
        sandbox_fail(self->box, "a date's format is not supported");
    return string_object(self->box, traced_of(self->box, written, traced_origin(given)));
}

const builtin jinja_globals[] = {
    {"range", global_range, {"start", "stop", "step"}, .required = 1},
    {"dict", global_dict, .takes_any = true, .variant = IS_DICT},
    {"namespace", global_dict, .takes_any = true, .variant = IS_NAMESPACE},
    {"raise_exception", global_raise_exception, {"message"}, .required = 1},
    {"strftime_now", global_strftime_now, {"format"}, .required = 1},
    {0},
};
