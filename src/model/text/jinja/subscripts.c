// Looking within a value: attributes, items and slices.
#include "base/sizes.h"
#include "model/text/jinja/builtins.h"
#include "model/text/jinja/operators.h"
#include "model/text/jinja/string_ops.h"

static object loop_attribute(const loop *self, const span *name) {
    int64_t index = (int64_t)self->index, count = (int64_t)self->items->count;
    const object *items = self->items->items;
    const struct {
        const char *name;
        object value;
    } attributes[] = {
        {"index0", integer_object(index)},
        {"index", integer_object(index + 1)},
        {"first", boolean_object(index == 0)},
        {"last", boolean_object(index + 1 == count)},
        {"length", integer_object(count)},
        {"revindex0", integer_object(count - index - 1)},
        {"revindex", integer_object(count - index)},
        {"previtem", index > 0 ? items[index - 1] : undefined_object(name)},
        {"nextitem", index + 1 < count ? items[index + 1] : undefined_object(name)},
        {"depth0", integer_object(0)},
        {"depth", integer_object(1)},
    };
    for (int i = 0; i < COUNT_OF(attributes); i++)
        if (span_equals(*name, span_of(attributes[i].name)))
            return attributes[i].value;
    return undefined_object(name);
}

object object_attribute(sandbox *box, object self, const span *name) {
    if (self.kind == IS_UNDEFINED)
        object_refuse(box, self, "a value");
    const builtin *function = method_find(self, *name);
    if (function)
        return method_object(box, function, self);
    if (self.kind == IS_LOOP)
        return loop_attribute(self.loop, name);
    bool has_dict = self.kind == IS_DICT || self.kind == IS_NAMESPACE;
    const object *found = has_dict ? dict_find_name(box, self.dict, *name) : NULL;
    return found ? *found : undefined_object(name);
}

static bool has_positions(object self) {
    return self.kind == IS_STRING || (has_list(self) && self.kind != IS_GENERATOR);
}

static traced characters_between(sandbox *box, traced string, int64_t start, int64_t stop) {
    string = traced_from(string, traced_offset_of(box, string, (size_t)start));
    return traced_between(string, 0, traced_offset_of(box, string, (size_t)(stop - start)));
}

object object_item(sandbox *box, object self, object key) {
    if (self.kind == IS_UNDEFINED)
        object_refuse(box, self, "a value");
    const object *found = self.kind == IS_DICT ? dict_find(box, self.dict, key) : NULL;
    if (found)
        return *found;
    if (key.kind == IS_STRING) {
        span *name = NEW(box, span);
        *name = traced_span(*key.string);
        return object_attribute(box, self, name);
    }
    if (!is_whole(key) || !has_positions(self))
        return undefined_object(NULL);
    int64_t count = (int64_t)object_length(box, self);
    int64_t index = key.integer < 0 ? key.integer + count : key.integer;
    if (index < 0 || index >= count)
        return undefined_object(NULL);
    return self.kind == IS_STRING
               ? string_object(box, characters_between(box, *self.string, index, index + 1))
               : self.list->items[index];
}

// Going backwards, -1 is before the first item.
static int64_t slice_bound(sandbox *box, object bound, int64_t count, int64_t step, bool is_start) {
    int64_t low = step > 0 ? 0 : -1, high = count + low;
    if (bound.kind == IS_NONE)
        return is_start == (step > 0) ? low : high;
    int64_t index = object_integer(box, bound);
    return clamp_i64(index < 0 ? index + count : index, low, high);
}

object object_slice(sandbox *box, object self, object start, object stop, object step) {
    if (!has_positions(self))
        object_refuse(box, self, "a list or a string");
    int64_t count = (int64_t)object_length(box, self);
    int64_t stride = step.kind == IS_NONE ? 1 : object_integer(box, step);
    if (stride == 0)
        sandbox_fail(box, "a slice's step is 0");
    stride = clamp_i64(stride, -count - 1, count + 1);
    int64_t first = slice_bound(box, start, count, stride, true);
    int64_t end = slice_bound(box, stop, count, stride, false);
    if (self.kind == IS_STRING && stride == 1)
        return string_object(box,
                             characters_between(box, *self.string, first, max_i64(first, end)));
    const list *items = object_items(box, self);
    list *chosen = NEW(box, list);
    for (int64_t i = first; stride > 0 ? i < end : i > end; i += stride)
        list_add(box, chosen, items->items[i]);
    return self.kind == IS_STRING ? string_object(box, list_join(box, chosen, NO_TEXT))
                                  : list_object(self.kind, chosen);
}
