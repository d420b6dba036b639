// Objects, selectors and autorelease pools.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/sizes.h"
#include "base/text.h"
#include "simulator/objc/objects.h"

struct objc_selector {
    struct objc_selector *next;
    char *name, *signature;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static selector selectors;
static object *living;
static int open_pools; // of all threads

// The dead keep their memory for a while, so that a message to one is known for what it is.
static object *graves[1024];
static int next_grave;

void misuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("Metal simulator: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    abort();
}

static void *or_die(void *memory) {
    if (!memory)
        misuse("out of memory");
    return memory;
}

void *allocate_zeros(size_t count, size_t bytes) {
    return or_die(calloc(count ? count : 1, bytes));
}

char *copy_string(const char *string) {
    return or_die(strdup(string));
}

// ---- Objects ----

void *object_new(const objc_class *class) {
    object *self = allocate_zeros(1, class->bytes);
    self->class = class;
    self->references = 1;
    pthread_mutex_lock(&lock);
    self->next = living;
    if (living)
        living->previous = self;
    living = self;
    pthread_mutex_unlock(&lock);
    return self;
}

static object *alive(object *self) {
    if (self->references <= 0)
        misuse("an object of class %s was used after its last release", self->class->name);
    return self;
}

void *retain(void *self) {
    if (self)
        alive(self)->references++;
    return self;
}

static void bury(object *self) {
    pthread_mutex_lock(&lock);
    *(self->previous ? &self->previous->next : &living) = self->next;
    if (self->next)
        self->next->previous = self->previous;
    free(graves[next_grave]);
    graves[next_grave] = self;
    next_grave = (next_grave + 1) % COUNT_OF(graves);
    pthread_mutex_unlock(&lock);
}

void release(void *self) {
    object *header = self;
    if (!header || header->is_immortal || --alive(header)->references > 0)
        return;
    if (header->class->dealloc)
        header->class->dealloc(header);
    bury(header);
}

void *expect(object *argument, const objc_class *class, selector message) {
    if (!argument || alive(argument)->class != class)
        misuse("%s takes %s, and was given %s", message->name, class->name,
               argument ? argument->class->name : "nil");
    return argument;
}

int simulator_count_objects(void) {
    int count = 0;
    pthread_mutex_lock(&lock);
    for (const object *next = living; next; next = next->next)
        count++;
    pthread_mutex_unlock(&lock);
    return count;
}

// ---- Pools ----

typedef struct pool {
    struct pool *outer;
    object **objects;
    int count;
} pool;

static _Thread_local pool *innermost;

void *objc_autoreleasePoolPush(void) {
    pool *self = allocate_zeros(1, sizeof *self);
    self->outer = innermost;
    pthread_mutex_lock(&lock);
    open_pools++;
    pthread_mutex_unlock(&lock);
    return innermost = self;
}

void *autorelease(void *self) {
    if (!self)
        return NULL;
    if (!innermost)
        misuse("an object of class %s leaks, since there is no autorelease pool",
               alive(self)->class->name);
    innermost->objects = (object **)or_die(
        array_grow((void *)innermost->objects, innermost->count, sizeof(object *)));
    return innermost->objects[innermost->count++] = self;
}

// With no device left and no pool open, nothing has a reason to live.
static void check_for_leaks(void) {
    char classes[512] = "";
    for (const object *next = living; next; next = next->next)
        if (strcmp(next->class->name, "MTLDevice") == 0)
            return;
    for (const object *next = living; next; next = next->next)
        string_append_item(classes, sizeof classes, next->class->name);
    if (living)
        misuse("these were leaked: %s", classes);
}

void objc_autoreleasePoolPop(void *given) {
    pool *self = given;
    if (!self || self != innermost)
        misuse("a pool was drained that is not this thread's innermost");
    while (self->count > 0)
        release(self->objects[--self->count]);
    innermost = self->outer;
    free((void *)self->objects);
    free(self);
    pthread_mutex_lock(&lock);
    if (--open_pools == 0)
        check_for_leaks();
    pthread_mutex_unlock(&lock);
}

// ---- Messages ----

selector sel_registerName(const char *name) {
    pthread_mutex_lock(&lock);
    selector found = selectors;
    while (found && strcmp(found->name, name) != 0)
        found = found->next;
    if (!found) {
        found = allocate_zeros(1, sizeof *found);
        *found = (struct objc_selector){.next = selectors, .name = copy_string(name)};
        selectors = found;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void simulator_declare(selector message, const char *signature) {
    pthread_mutex_lock(&lock); // each copy of libassay in a process declares them
    if (!message->signature)
        message->signature = copy_string(signature);
    if (strcmp(message->signature, signature) != 0)
        misuse("%s is declared as %s and as %s", message->name, message->signature, signature);
    pthread_mutex_unlock(&lock);
}

static const method *find_method(const objc_class *class, selector message);

static object *retain_method(object *self, selector message) {
    (void)message;
    return retain(self);
}

static void release_method(object *self, selector message) {
    (void)message;
    release(self);
}

static bool responds_to(object *self, selector message, selector other) {
    (void)message;
    return find_method(self->class, other);
}

static const method *find_method(const objc_class *class, selector message) {
    static const method of_any[] = {METHOD("retain", "@", retain_method),
                                    METHOD("release", "v", release_method),
                                    METHOD("respondsToSelector:", "B:", responds_to),
                                    {0}};
    const method *const lists[] = {class->methods, of_any};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (const method *next = lists[i]; next && next->name; next++)
            if (strcmp(next->name, message->name) == 0)
                return next->since && next->since > role_macos() ? NULL : next;
    return NULL;
}

implementation *class_getMethodImplementation(const objc_class *class, selector message) {
    const method *found = find_method(class, message);
    if (!found)
        misuse("%s does not recognise the selector %s", class->name, message->name);
    if (!message->signature || strcmp(message->signature, found->signature) != 0)
        misuse("%s of %s has the signature %s, but is called as %s", message->name, class->name,
               found->signature, message->signature ? message->signature : "nothing declared");
    if (!innermost) // any of Apple's methods may autorelease
        misuse("%s was sent with no autorelease pool", message->name);
    return found->function;
}

const objc_class *object_getClass(object *self) {
    return alive(self)->class;
}

object *objc_getClass(const char *name) {
    object *const makers[] = {&string_maker, &process_maker, &options_maker, &constants_maker};
    for (int i = 0; i < COUNT_OF(makers); i++)
        if (strcmp(makers[i]->class->name + strlen("+"), name) == 0)
            return makers[i];
    misuse("there is no class %s", name);
}
