#include "engine/arguments.h"

#include <inttypes.h>

enum { LONGEST_CHUNK = 8192 };

assay_status check_context_and_chunk(const assay_model *model, int64_t context, int64_t chunk,
                                     assay_error *error) {
    if (context < 0 || context > model->config.context)
        return REFUSE(error, "a context of %" PRId64 " is not within the model's %" PRId64, context,
                      model->config.context);
    if (chunk < 0 || chunk > LONGEST_CHUNK)
        return REFUSE(error, "a chunk of %" PRId64 " is not from 1 to %d", chunk, LONGEST_CHUNK);
    return ASSAY_OK;
}

assay_status check_token_ids(const assay_model *model, const int32_t *tokens, size_t count,
                             assay_error *error) {
    for (size_t i = 0; i < count; i++)
        if (tokens[i] < 0 || tokens[i] >= model->config.vocab)
            return REFUSE(error, "token %" PRId32 " is not in the model's vocabulary of %" PRId64,
                          tokens[i], model->config.vocab);
    return ASSAY_OK;
}

assay_status read_cache_type(assay_cache cache, assay_type *type, assay_error *error) {
    static const assay_type types[] = {[ASSAY_CACHE_F16] = ASSAY_F16,
                                       [ASSAY_CACHE_BF16] = ASSAY_BF16,
                                       [ASSAY_CACHE_F32] = ASSAY_F32,
                                       [ASSAY_CACHE_F8_E4M3] = ASSAY_F8_E4M3};
    if ((unsigned)cache >= COUNT_OF(types))
        return REFUSE(error, "cache is %d, which is no assay_cache", (int)cache);
    if (cache != ASSAY_CACHE_AUTO)
        *type = types[cache];
    return ASSAY_OK;
}
