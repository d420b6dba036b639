// Strings, arrays, dictionaries, errors and the process's information.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "simulator/objc/objects.h"

// ---- NSString ----

typedef struct string {
    object header;
    char *text;
} string;

static void string_dealloc(void *self) {
    free(((string *)self)->text);
}

static const char *string_utf8(string *self, selector message) {
    (void)message;
    return self->text;
}

const objc_class string_class = {"NSString", sizeof(string),
                                 (const method[]){METHOD("UTF8String", "*", string_utf8), {0}},
                                 string_dealloc};

object *string_new(const char *text) {
    string *self = object_new(&string_class);
    self->text = copy_string(text);
    return &self->header;
}

const char *string_text(object *given, selector message) {
    return ((string *)expect(given, &string_class, message))->text;
}

// As far as the lengths of its sequences go.
static bool is_utf8(const unsigned char *next) {
    while (*next) {
        unsigned first = *next++;
        if ((first >= 0x80 && first < 0xc2) || first > 0xf4)
            return false;
        for (int more = (first >= 0xc2) + (first >= 0xe0) + (first >= 0xf0); more > 0; more--)
            if ((*next++ & 0xc0) != 0x80)
                return false;
    }
    return true;
}

static object *string_with(object *maker, selector message, const char *text, uint64_t encoding) {
    (void)maker, (void)message;
    if (!text || encoding != 4)
        misuse("a string is made of text that is not NULL, in NSUTF8StringEncoding");
    return is_utf8((const unsigned char *)text) ? autorelease(string_new(text)) : NULL;
}

static const objc_class string_metaclass = {
    "+NSString",
    .methods = (const method[]){METHOD("stringWithCString:encoding:", "@*Q", string_with), {0}}};
object string_maker = IMMORTAL(&string_metaclass);

// ---- NSArray ----

typedef struct array {
    object header;
    object **items;
    int count;
} array;

static void array_dealloc(void *given) {
    array *self = given;
    for (int i = 0; i < self->count; i++)
        release(self->items[i]);
    free((void *)self->items);
}

static uint64_t array_count(array *self, selector message) {
    (void)message;
    return (uint64_t)self->count;
}

static object *array_at(array *self, selector message, uint64_t index) {
    (void)message;
    if (index >= (uint64_t)self->count)
        misuse("index %llu is beyond an array of %d", (unsigned long long)index, self->count);
    return self->items[index];
}

static const objc_class array_class = {"NSArray", sizeof(array),
                                       (const method[]){METHOD("count", "Q", array_count),
                                                        METHOD("objectAtIndex:", "@Q", array_at),
                                                        {0}},
                                       array_dealloc};

object *array_new(void) {
    return object_new(&array_class);
}

void array_give(object *given, void *item) {
    array *self = (array *)given;
    self->items = (object **)array_grow((void *)self->items, self->count, sizeof(object *));
    if (!self->items)
        misuse("out of memory");
    self->items[self->count++] = item;
}

// ---- NSDictionary and NSError, each of which is asked for one thing ----

typedef struct holder {
    object header;
    object *held;
} holder;

static void holder_dealloc(void *self) {
    release(((holder *)self)->held);
}

static object *holder_get(holder *self, selector message) {
    (void)message;
    return autorelease(retain(self->held));
}

static object *holder_new(const objc_class *class, object *held) {
    holder *self = object_new(class);
    self->held = held;
    return &self->header;
}

static const objc_class dictionary_class = {
    "NSDictionary", sizeof(holder), (const method[]){METHOD("allValues", "@", holder_get), {0}},
    holder_dealloc};

static const objc_class error_class = {
    "NSError", sizeof(holder),
    (const method[]){METHOD("localizedDescription", "@", holder_get), {0}}, holder_dealloc};

object *dictionary_of(object *values) {
    return holder_new(&dictionary_class, values);
}

object *error_new(const char *description) {
    return holder_new(&error_class, string_new(description ? description : "out of memory"));
}

object *fail_with(object **out, char *description) {
    if (out)
        *out = autorelease(error_new(description));
    free(description);
    return NULL;
}

// ---- NSProcessInfo ----

typedef struct system_version {
    uint64_t major, minor, patch;
} system_version;

static object *version_string(object *self, selector message) {
    (void)self, (void)message;
    char text[64];
    snprintf(text, sizeof text, "Version %d.0 (Build played)", role_macos());
    return autorelease(string_new(role_is_mac() ? text : "simulated on the CPU"));
}

static bool is_at_least(object *self, selector message, system_version wanted) {
    (void)self, (void)message;
    return wanted.major + (wanted.minor || wanted.patch) <= (uint64_t)role_macos();
}

static const objc_class process_class = {
    "NSProcessInfo",
    .methods = (const method[]){METHOD("operatingSystemVersionString", "@", version_string),
                                METHOD("isOperatingSystemAtLeastVersion:", "B{QQQ}", is_at_least),
                                {0}}};

static object *process_info(object *maker, selector message) {
    (void)maker, (void)message;
    static object process = IMMORTAL(&process_class);
    return &process;
}

static const objc_class process_metaclass = {
    "+NSProcessInfo", .methods = (const method[]){METHOD("processInfo", "@", process_info), {0}}};
object process_maker = IMMORTAL(&process_metaclass);
