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
    int64_t groups = saturating_mul(self->grid[0], saturating_mul(self->grid[1], self->grid[2]));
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
