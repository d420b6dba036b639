#include "runtime/custom.h"

#include "base/hash.h"
#include "base/sizes.h"
#include "runtime/backend.h"

void custom_blank(char *begin, const char *end) {
    for (; begin < end; begin++)
        if (*begin != '\n')
            *begin = ' ';
}

static char *past_block_comment(char *next, bool nests) {
    next += 2;
    for (int depth = 1; *next && depth > 0;) {
        int change = strncmp(next, "*/", 2) == 0 ? -1 : nests && strncmp(next, "/*", 2) == 0;
        depth += change;
        next += change ? 2 : 1;
    }
    return next;
}

static char *past_string(char *next) {
    for (next++; *next && *next != '"' && *next != '\n'; next++)
        next += *next == '\\' && next[1];
    return next + (*next == '"');
}

void custom_blank_comments(char *code, bool comments_nest) {
    while (*code) {
        char *end = strncmp(code, "//", 2) == 0   ? code + strcspn(code, "\n")
                    : strncmp(code, "/*", 2) == 0 ? past_block_comment(code, comments_nest)
                                                  : code;
        custom_blank(code, end);
        code = end > code ? end : *code == '"' ? past_string(code) : code + 1;
    }
}

words custom_names(const custom_argument *arguments, int count) {
    words names = {""};
    for (int i = 0; i < count; i++)
        string_append_item(names.string, sizeof names.string, arguments[i].name);
    return names;
}

dispatch custom_dispatch(custom_launch *self) {
    self->key = hash_string(HASH_START, text_string(&self->source->text));
    self->key = hash_string(hash_string(self->key, self->entry), self->options);
    if (self->is_launcher) // whose call is compiled too
        self->key = random_at(hash_string(self->key, self->setup), (uint64_t)self->argument_count);
    for (int i = 0; i < self->constant_count; i++) {
        const custom_constant *next = &self->constants[i];
        self->key = random_at(hash_string(self->key, next->name), (uint64_t)next->index);
        self->key = random_at(random_at(self->key, next->is_real), (uint64_t)next->integer);
        self->key = hash_bytes(self->key, &next->real, sizeof next->real);
    }
    int64_t groups = 1;
    for (int axis = 0; axis < 3; axis++)
        groups = saturating_mul(
            groups, ceil_div(self->grid[axis], self->grid_is_threads ? self->block[axis] : 1));
    return (dispatch){
        .custom = self,
        .entry = *self->entry ? self->entry : NULL,
        .groups = groups,
        .threads = (int)(self->block[0] * self->block[1] * self->block[2]),
        .shared_bytes = self->shared_bytes,
    };
}

assay_status custom_compile(assay_device *device, custom_launch *self, assay_error *error) {
    step step = {.plan = {.dispatch_count = 1, .dispatches = {custom_dispatch(self)}}};
    return device->backend->describe(device, &step, step.plan.dispatches, &(assay_dispatch_info){0},
                                     error);
}
