// What a user's kernel may do to its numbers, from its lines and its source.
#include <ctype.h>
#include <strings.h>

#include "harness/kernel_file/lines.h"

// Moves past the next name that is outside comments, and gives its length; 0 at the end.
static size_t take_name(const char **next, const char **name) {
    for (const char *at = *next; *at;) {
        if (at[0] == '/' && (at[1] == '/' || at[1] == '*')) {
            const char *end = strstr(at + 2, at[1] == '/' ? "\n" : "*/");
            at = end ? end + 1 : at + strlen(at);
        } else if (isalpha((unsigned char)*at)) {
            for (*name = at; isalnum((unsigned char)*at);)
                at++;
            *next = at;
            return (size_t)(at - *name);
        } else {
            at++;
        }
    }
    return 0;
}

// Whether the code has one of `words` as a name, or as a part of one between underscores or dots.
// A word that ends in * stands for all that begin with it.
static bool mentions(const char *code, const char *const *words) {
    const char *next = code, *name;
    for (size_t length; (length = take_name(&next, &name));) {
        for (const char *const *word = words; *word; word++) {
            size_t own = strcspn(*word, "*");
            if ((length == own || (length > own && (*word)[own])) &&
                strncasecmp(name, *word, own) == 0)
                return true;
        }
    }
    return false;
}

#define MENTIONS(code, ...) mentions(code, (const char *const[]){__VA_ARGS__, NULL})

// A kernel may err as its language's functions do, if it calls them.
static void declare_functions(kernel_case *self, const char *code, arithmetic *declared) {
    const language *language = self->file->language;
    self->outside.has_tanh = MENTIONS(code, "tanh*", "sinh*");
    self->outside.has_log = MENTIONS(code, "log", "logf", "log2", "log2f", "lg2");
    self->test_case.seeks_maximum =
        MENTIONS(code, "max", "fmax*") && MENTIONS(code, "exp", "expf", "exp2*");
    declared->tanh_error = self->outside.has_tanh ? language->tanh_error : 4 * F32_ROUNDOFF;
    if (MENTIONS(code, "sin", "cos", "sinf", "cosf", "sincos*", "sinpi*", "cospi*"))
        declared->sine_error = language->sine_error;
}

void arithmetic_allow_fast_math(arithmetic *self, bool has_quantized_operand) {
    self->activation_roundoff = self->weight_roundoff = 0x1p-8;
    self->short_sums = true;
    self->tanh_error = fmax(self->tanh_error, 0x1p-11);
    if (has_quantized_operand)
        self->block_roundoff = 0.501 / 127;
}

// Such a library takes floats of 16 bits or fewer to the tensor cores.
static bool calls_tensor_library(const kernel_case *self, const char *code) {
    bool has_narrow = false;
    for (const kernel_tensor *next = self->tensors; next < self->tensors + self->tensor_count;
         next++)
        has_narrow |= any_real(format_of(next->type)) && format_of(next->type)->block_bytes < 4;
    return has_narrow &&
           MENTIONS(code, "cublasGemm*", "cublasHgemm*", "cublasLtMatmul", "cutlass", "cudnn*");
}

// Whether it has floats, and all are f64.
static bool is_all_double(const kernel_case *self) {
    bool any = false;
    for (const kernel_tensor *next = self->tensors; next < self->tensors + self->tensor_count;
         next++) {
        if (next->role == ROLE_SCRATCH || format_is_integer(next->type))
            continue;
        if (next->type != ASSAY_F64)
            return false;
        any = true;
    }
    return any;
}

void declare_arithmetic(kernel_case *self) {
    arithmetic *declared = &self->variant.arithmetic;
    bool is_fast = self->test_case.math == ASSAY_MATH_FAST;
    declared->is_users = true;
    self->test_case.is_double = is_all_double(self) && !self->outside.has_narrow_results;
    text whole = {0};
    add_source_and_headers(self, &whole);
    const char *code = text_string(&whole);
    declared->bits_may_vary = declared->has_tolerance || MENTIONS(code, "atomic*", "atom", "red");
    const char *sign = self->file->language->tensor_cores_sign;
    declared->tensor_cores =
        sign && (is_fast || strstr(code, sign) || calls_tensor_library(self, code));
    declare_functions(self, code, declared);
    text_free(&whole);
    bool has_quantized = false;
    for (int i = 0; i < self->tensor_count; i++)
        has_quantized |= format_is_quantized(self->tensors[i].type);
    if (is_fast)
        arithmetic_allow_fast_math(declared, has_quantized);
}
