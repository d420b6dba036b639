#include "ops/op.h"

#include <string.h>

#include "base/text.h"

static const op *const ops[OP_END] = {
    [ASSAY_OP_MATMUL] = &op_matmul,
    [ASSAY_OP_RMS_NORM] = &op_rms_norm,
    [ASSAY_OP_LAYER_NORM] = &op_layer_norm,
    [ASSAY_OP_ADD] = &op_add,
    [ASSAY_OP_COPY] = &op_copy,
};

const op *op_of(int kind) {
    return kind >= OP_FIRST && kind < OP_END ? ops[kind] : NULL;
}

int op_kind(const op *self) {
    int kind = OP_END - 1;
    while (kind >= OP_FIRST && ops[kind] != self)
        kind--;
    return kind;
}

assay_status op_find(const char *name, const op **result, assay_error *error) {
    char names[512] = "";
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        *result = ops[kind];
        if (strcmp(ops[kind]->name, name) == 0)
            return ASSAY_OK;
        string_append_item(names, sizeof names, ops[kind]->name);
    }
    return FAIL(error, ASSAY_ERROR_ARGUMENT, "unknown op '%s'; the ops are %s", name, names);
}
