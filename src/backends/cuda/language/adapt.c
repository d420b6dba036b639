// As much reading of a user's CUDA as it takes to find its kernel and to hide its host code from
// NVRTC.
#include "backends/cuda/language/language.h"

#include <stdlib.h>

#include "base/c_locale.h"

static bool holds(const char *begin, const char *end, const char *part) {
    return memmem(begin, (size_t)(end - begin), part, strlen(part));
}

static bool is_for_the_host(const char *begin, const char *body, const char *end) {
    if (holds(begin, body, "__global__") || holds(begin, body, "__device__"))
        return false;
    static const char *const signs[] = {"<<<",        " main(",        "cudaMalloc",
                                        "cudaMemcpy", "cudaError_t",   "cudaStream_t",
                                        "cudaLaunch", "cudaGetDevice", NULL};
    for (const char *const *sign = signs; *sign; sign++)
        if (holds(begin, end, *sign))
            return true;
    return false;
}

static char *past_braces(char *next) {
    int depth = 0;
    do
        depth += (*next == '{') - (*next == '}');
    while (*++next && depth > 0);
    return next;
}

// A backslash carries it on to the next line.
static char *past_directive(char *next) {
    while (*next && *next != '\n')
        next += *next == '\\' ? 1 + strspn(next + 1, "\r\n") : 1;
    return next;
}

bool cuda_blank_host_code(char *code) {
    custom_blank_comments(code, false);
    char *declaration = code, last = 0;
    bool any = false;
    for (char *next = code; *next;) {
        char letter = *next;
        if (letter == '{' && last == ')') { // a function's body
            char *end = past_braces(next);
            if (is_for_the_host(declaration, next, end)) {
                custom_blank(declaration, end);
                any = true;
            }
            next = end;
        } else {
            next = letter == '#' ? past_directive(next) : next + 1;
        }
        if (strchr("#;{}", letter))
            declaration = next;
        if (!c_isspace(letter))
            last = letter;
    }
    return any;
}

// The name before the first bracket that is not an attribute's, such as __launch_bounds__.
// Returns where it stopped reading.
static const char *read_kernel_name(const char *next, char name[VALUE_WORD_BYTES]) {
    expression_reader reader = {next};
    while (*reader.next) {
        if (!expression_take_name(&reader, name))
            reader.next = expression_step(reader.next);
        else if (strncmp(name, "__", 2) == 0 && expression_take(&reader, "("))
            reader.next += strcspn(reader.next, ")");
        else if (expression_take(&reader, "("))
            break;
    }
    return reader.next;
}

assay_status cuda_find_entry(custom_launch *self, assay_error *error) {
    if (*self->entry)
        return ASSAY_OK;
    char *code = strdup(text_string(&self->source->text));
    if (!code)
        return FAIL_NO_MEMORY(error);
    custom_blank_comments(code, false);
    int count = 0;
    for (const char *next = code; (next = strstr(next, "__global__")); count++) {
        char name[VALUE_WORD_BYTES] = "";
        next = read_kernel_name(next, name);
        string_append_item(self->entry, sizeof self->entry, name);
    }
    free(code);
    if (count == 1)
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_ARGUMENT, "the source has %d kernels%s%s; name the entry", count,
                count ? ": " : "", self->entry);
}
