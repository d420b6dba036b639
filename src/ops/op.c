#include "ops/op.h"

#include "base/spelling.h"

static const op *const ops[OP_END] = {
    [ASSAY_OP_MATMUL] = &op_matmul,
    [ASSAY_OP_RMS_NORM] = &op_rms_norm,
    [ASSAY_OP_LAYER_NORM] = &op_layer_norm,
    [ASSAY_OP_ADD] = &op_add,
    [ASSAY_OP_COPY] = &op_copy,
    [ASSAY_OP_GATED_ACTIVATION] = &op_gated_activation,
    [ASSAY_OP_GELU] = &op_gelu,
    [ASSAY_OP_SOFTCAP] = &op_softcap,
    [ASSAY_OP_SOFTMAX] = &op_softmax,
    [ASSAY_OP_EMBEDDING] = &op_embedding,
    [ASSAY_OP_ROPE] = &op_rope,
    [ASSAY_OP_KV_STORE] = &op_kv_store,
    [ASSAY_OP_ATTENTION] = &op_attention,
    [ASSAY_OP_SAMPLE] = &op_sample,
    [ASSAY_OP_ROPE_STORE] = &op_rope_store,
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
        if (spelled_alike(ops[kind]->name, name))
            return ASSAY_OK;
        string_append_item(names, sizeof names, ops[kind]->name);
    }
    return REFUSE(error, "unknown op '%s'%s; the ops are %s", name,
                  spelling_hint(name, names).string, names);
}
