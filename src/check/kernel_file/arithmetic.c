// What a user's kernel may do to its numbers, from its lines and its source.
#include "check/kernel_file/lines.h"

// `math fast` does not say what is rounded, so it is allowed all that our own variants do.
void declare_arithmetic(kernel_case *self) {
    arithmetic *declared = &self->variant.arithmetic;
    bool is_fast = self->test_case.math == ASSAY_MATH_FAST;
    declared->tensor_cores =
        self->file->is_cuda && (is_fast || strstr(text_string(&self->source.text), "mma"));
    if (!is_fast)
        return;
    declared->activation_roundoff = declared->weight_roundoff = 0x1p-8;
    for (int i = 0; i < self->tensor_count; i++)
        if (format_is_quantized(self->tensors[i].type))
            declared->block_roundoff = 0.501 / 127;
}
