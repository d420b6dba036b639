// Which type each tensor gets.
#include <strings.h>

#include "base/sizes.h"
#include "model/export/export.h"

// For rows that are not whole blocks of 256, the substitute is a type that is no less exact.
static const struct choice {
    assay_type type, substitute;
    int file_type;
} choices[] = {
    {ASSAY_F32, ASSAY_F32, 0},   {ASSAY_F16, ASSAY_F16, 1},    {ASSAY_BF16, ASSAY_BF16, 32},
    {ASSAY_Q8_0, ASSAY_Q8_0, 7}, {ASSAY_Q6_K, ASSAY_Q8_0, 18}, {ASSAY_Q5_K, ASSAY_Q5_1, 16},
    {ASSAY_Q5_1, ASSAY_Q5_1, 9}, {ASSAY_Q5_0, ASSAY_Q5_0, 8},  {ASSAY_Q4_K, ASSAY_Q5_0, 14},
    {ASSAY_Q4_1, ASSAY_Q4_1, 3}, {ASSAY_Q4_0, ASSAY_Q4_0, 2},
};

assay_status export_find_type(const char *name, assay_type *type, assay_error *error) {
    char known[128] = "";
    for (int i = 0; i < COUNT_OF(choices); i++) {
        *type = choices[i].type;
        if (strcasecmp(name, assay_type_name(*type)) == 0)
            return ASSAY_OK;
        string_append_item(known, sizeof known, assay_type_name(*type));
    }
    return FAIL(error, ASSAY_ERROR_ARGUMENT, "a model cannot be written as '%s'; the types are %s",
                name, known);
}

static struct choice choice_of(assay_type type) {
    int i = 0;
    while (choices[i].type != type && i + 1 < COUNT_OF(choices))
        i++;
    return choices[i];
}

int export_file_type(assay_type type) {
    return choice_of(type).file_type;
}

assay_type export_type_of(const export_plan *plan, int index) {
    const weight *weight = layout_weight(&plan->source.layout, index);
    if (weight->rows == 0)
        return ASSAY_F32;
    if (assay_type_block(plan->type) == 1)
        return plan->type;
    bool fits = weight->columns % assay_type_block(plan->type) == 0;
    assay_type wanted = fits ? plan->type : choice_of(plan->type).substitute;
    wanted = layout_quantized_type(&plan->source.layout, index, ASSAY_F32, wanted);
    // More bytes would not bring back what an earlier rounding lost.
    assay_type stored = plan->source.tensors[index].tensor->type;
    size_t columns = (size_t)weight->columns;
    return assay_type_bytes(wanted, columns) < assay_type_bytes(stored, columns) ? wanted : stored;
}
