// Which type each matrix gets when a model is converted, while it is loaded or into a file.
#include <math.h>
#include <strings.h>

#include "base/sizes.h"
#include "model/layout.h"

// For rows that are not whole blocks of 256, the substitute is a type that is no less exact.
static const struct choice {
    assay_type type, substitute;
    int file_type;
} choices[] = {
    {ASSAY_F32, ASSAY_F32, 0},          {ASSAY_F16, ASSAY_F16, 1},
    {ASSAY_BF16, ASSAY_BF16, 32},       {ASSAY_Q8_0, ASSAY_Q8_0, 7},
    {ASSAY_Q6_K, ASSAY_Q8_0, 18},       {ASSAY_Q5_K, ASSAY_Q5_1, 16},
    {ASSAY_Q5_1, ASSAY_Q5_1, 9},        {ASSAY_Q5_0, ASSAY_Q5_0, 8},
    {ASSAY_Q4_K, ASSAY_Q5_0, 14},       {ASSAY_Q4_1, ASSAY_Q4_1, 3},
    {ASSAY_Q4_0, ASSAY_Q4_0, 2},        {ASSAY_IQ4_NL, ASSAY_IQ4_NL, 25},
    {ASSAY_IQ4_XS, ASSAY_IQ4_NL, 30},   {ASSAY_MXFP4, ASSAY_MXFP4, 38},
    {ASSAY_Q3_K, ASSAY_IQ4_NL, 11},     {ASSAY_Q2_K, ASSAY_IQ4_NL, 10},
    {ASSAY_F8_E4M3, ASSAY_F8_E4M3, -1}, // which GGUF lacks
};

assay_status layout_find_type(const char *name, assay_type *type, assay_error *error) {
    char known[256] = "";
    for (int i = 0; i < COUNT_OF(choices); i++) {
        *type = choices[i].type;
        if (strcasecmp(name, assay_type_name(*type)) == 0)
            return ASSAY_OK;
        string_append_item(known, sizeof known, assay_type_name(*type));
        if (*type == ASSAY_F8_E4M3)
            string_append(known, sizeof known, " (not in GGUF)");
    }
    return FAIL(error, ASSAY_ERROR_ARGUMENT,
                "a model cannot be converted to '%s'; the types are %s", name, known);
}

static struct choice choice_of(assay_type type) {
    int i = 0;
    while (choices[i].type != type && i + 1 < COUNT_OF(choices))
        i++;
    return choices[i];
}

int layout_file_type(assay_type type) {
    return choice_of(type).file_type;
}

static bool has_experts(const model_layout *self) {
    for (int index = 0; index < self->weight_count; index++)
        if (layout_weight(self, index)->experts.count)
            return true;
    return false;
}

// Only a matmul takes scales. Experts get the type that is nearest in size, which adds a
// twenty-fifth to the variance of their rounding.
static assay_type nearest_to_f8(const model_layout *self, int index) {
    const weight *matrix = layout_weight(self, index);
    if (matrix->is_never_rounded)
        return ASSAY_F32;
    if (matrix->experts.count && matrix->columns % assay_type_block(ASSAY_Q8_0) == 0)
        return ASSAY_Q8_0;
    return matrix->experts.count || matrix->is_table ? ASSAY_BF16 : ASSAY_F8_E4M3;
}

assay_type layout_converted_type(const model_layout *self, int index, assay_type stored,
                                 assay_type wanted) {
    if (wanted == ASSAY_F8_E4M3) { // as in published folders, only the blocks' matrices become it
        bool stays = index < MOST_WEIGHTS || layout_weight(self, index)->is_never_rounded;
        return stays && stored != ASSAY_F8_E4M3 ? stored : nearest_to_f8(self, index);
    }
    stored = stored == ASSAY_F8_E4M3 ? ASSAY_F32 : stored;
    if (layout_weight(self, index)->is_never_rounded)
        return stored;
    if (assay_type_block(wanted) == 1)
        return wanted;
    int64_t columns = layout_weight(self, index)->columns;
    wanted = columns % assay_type_block(wanted) ? choice_of(wanted).substitute : wanted;
    // Rounding the output matrix to 4 bits costs far more quality than it saves bytes.
    // All of a token's inputs to the blocks pass through the small projection.
    if (index == WEIGHT_BLOCK_PROJECTION ||
        index == (self->own[WEIGHT_OUTPUT].is_tied ? WEIGHT_EMBEDDING : WEIGHT_OUTPUT))
        wanted = ASSAY_Q8_0;
    // Nor do the few bytes outside the experts repay MXFP4's error, which is large for its size.
    if (wanted == ASSAY_MXFP4 && !layout_weight(self, index)->experts.count && has_experts(self))
        wanted = ASSAY_Q8_0;
    if (columns % assay_type_block(wanted))
        return stored;
    // More bytes would not bring back what an earlier rounding lost.
    bool is_smaller =
        assay_type_bytes(wanted, (size_t)columns) < assay_type_bytes(stored, (size_t)columns);
    return is_smaller ? wanted : stored;
}

assay_status layout_encode_row(assay_type type, const float *values, size_t count, void *row,
                               assay_error *error) {
    for (size_t i = 0; type == ASSAY_F16 && i < count; i++)
        if (fabsf(values[i]) >= 65520) // which would round to infinity
            return FAIL(error, ASSAY_ERROR_ARGUMENT, "%g is too large for f16", (double)values[i]);
    return assay_quantize(type, values, count, row, error);
}
