#include "ops/op.h"

#include "base/spelling.h"

const op *op_of(int kind) {
    return kind >= OP_FIRST && kind < OP_END ? op_table[kind] : NULL;
}

int op_kind(const op *self) {
    int kind = OP_END - 1;
    while (kind >= OP_FIRST && op_table[kind] != self)
        kind--;
    return kind;
}

assay_status op_find(const char *name, const op **result, assay_error *error) {
    char names[512] = "";
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        *result = op_table[kind];
        if (spelled_alike(op_table[kind]->name, name))
            return ASSAY_OK;
        string_append_item(names, sizeof names, op_table[kind]->name);
    }
    return REFUSE(error, "unknown op '%s'%s; the ops are %s", name,
                  spelling_hint(name, names).string, names);
}
