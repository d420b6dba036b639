// The metadata of the new file: copied from a GGUF file, or made from a folder's settings.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "model/export/export.h"
#include "model/text/tokenizer.h"

static words key_of(const model_config *config, const char *name) {
    words key = {""};
    string_append(key.string, sizeof key.string, "%s.%s", config->architecture->name, name);
    return key;
}

static void write_window(const model_config *config, gguf_header *out) {
    int64_t local_run = 0;
    while (local_run < config->blocks && config->is_local[local_run])
        local_run++;
    if (local_run == 0)
        return;
    gguf_add_integer(out, key_of(config, "attention.sliding_window").string, config->window);
    gguf_add_integer(out, key_of(config, "attention.sliding_window_pattern").string, local_run + 1);
    gguf_add_number(out, key_of(config, "rope.freq_base_swa").string, config->local_rope.base);
}

// Layers may share a setting, which a file can have only once.
static bool is_written_before(const model_config *config, int row, const char *key) {
    for (int earlier = 0; earlier < row; earlier++) {
        const setting_keys *sizes = config->layers[earlier].kind->sizes;
        for (int i = 0; i < MOST_SIZES && sizes[i].gguf; i++)
            if (strcmp(sizes[i].gguf, key) == 0)
                return true;
    }
    return false;
}

static void write_layer_sizes(const model_config *config, gguf_header *out) {
    for (int row = 0; row < config_count_layers(config); row++) {
        const layer *listed = &config->layers[row];
        for (int i = 0; i < MOST_SIZES && listed->kind->sizes[i].gguf; i++) {
            const char *key = listed->kind->sizes[i].gguf;
            if (!is_written_before(config, row, key))
                gguf_add_integer(out, key_of(config, key).string, listed->sizes[i]);
        }
    }
}

static void write_fields(const model_config *config, const config_field *field, gguf_header *out) {
    for (; field && field->keys.gguf; field++) {
        const void *value = (const char *)config + field->offset;
        words key = key_of(config, field->keys.gguf);
        if (!field->is_real)
            gguf_add_integer(out, key.string, *(const int64_t *)value);
        else if (*(const double *)value != 0)
            gguf_add_number(out, key.string, *(const double *)value);
    }
}

static void write_rope(const model_config *config, gguf_header *out) {
    const rope_config *rope = &config->rope;
    bool is_yarn = rope->scaling == ROPE_YARN;
    gguf_add_integer(out, key_of(config, "rope.dimension_count").string, config->rotary_dim);
    if (rope->scaling == ROPE_LINEAR || is_yarn) {
        gguf_add_string(out, key_of(config, "rope.scaling.type").string,
                        is_yarn ? "yarn" : "linear");
        gguf_add_number(out, key_of(config, "rope.scaling.factor").string, rope->factor);
    }
    if (rope->scaling == ROPE_LONG || is_yarn) {
        gguf_add_integer(out, key_of(config, "rope.scaling.original_context_length").string,
                         (int64_t)fmin(rope->original_context, 0x1p30));
        gguf_add_number(out, key_of(config, "rope.scaling.attn_factor").string,
                        rope->gain / (is_yarn ? yarn_gain(rope->factor, 1) : 1));
    }
}

static void write_usual_keys(const model_config *config, gguf_header *out) {
    gguf_add_string(out, "general.architecture", config->architecture->name);
    write_fields(config, config_fields, out);
    write_fields(config, config->architecture->fields, out);
    write_layer_sizes(config, out);
    gguf_add_integer(out, key_of(config, "attention.value_length").string, config->head_dim);
    write_rope(config, out);
    if (config->logit_softcap != 0)
        gguf_add_number(out, key_of(config, "final_logit_softcapping").string,
                        config->logit_softcap);
    write_window(config, out);
}

// Adds the items of `from` whose keys `known` lacks.
static assay_status add_others(const gguf_header *from, const gguf_metadata *known,
                               gguf_header *out, assay_error *error) {
    gguf_metadata all;
    assay_status status = gguf_header_read_back(from, &all, error);
    for (size_t i = 0; status == ASSAY_OK && i < all.count; i++) {
        words key = {""};
        string_append(key.string, sizeof key.string, "%.*s", (int)all.items[i].key.length,
                      all.items[i].key.data);
        if (!gguf_find(known, key.string))
            gguf_add_item(out, &all.items[i]);
    }
    free(all.items);
    return status;
}

static assay_status write_config(const model_config *config, gguf_header *out, assay_error *error) {
    if (!config->architecture->write_keys) {
        write_usual_keys(config, out);
        return ASSAY_OK;
    }
    gguf_header usual = {0}, own = {0};
    gguf_metadata replaced;
    write_usual_keys(config, &usual);
    config->architecture->write_keys(config, &own);
    assay_status status = gguf_header_read_back(&own, &replaced, error);
    if (status == ASSAY_OK)
        status = add_others(&usual, &replaced, out, error);
    for (size_t i = 0; status == ASSAY_OK && i < replaced.count; i++)
        gguf_add_item(out, &replaced.items[i]);
    free(replaced.items);
    gguf_header_free(&usual);
    gguf_header_free(&own);
    return status;
}

static double attention_scale_of(const model_config *config) {
    return config->attention_scale != 0 ? config->attention_scale
                                        : 1 / sqrt((double)config->head_dim);
}

static bool can_scale_queries(const model_layout *layout) {
    for (int index = 0; index < layout->weight_count; index++)
        if (layout_weight(layout, index)->scales_queries)
            return true;
    return false;
}

// GGUF leaves some settings to the architecture's name, so see what a reader will make of them.
static assay_status compare_with_reader(export_plan *plan, const gguf_header *header,
                                        assay_error *error) {
    const model_config *config = &plan->source.config;
    gguf_metadata written;
    model_config read;
    assay_status status = gguf_header_read_back(header, &written, error);
    if (status == ASSAY_OK)
        status = config_from_gguf(&written, config->vocab, &read, error);
    free(written.items);
    TRY(status);
    if (memcmp(read.lacks_rope, config->lacks_rope, sizeof read.lacks_rope) != 0)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "GGUF cannot describe its no_rope_layers");
    if (read.rope.beta_fast != config->rope.beta_fast ||
        read.rope.beta_slow != config->rope.beta_slow ||
        read.rope.truncates != config->rope.truncates)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "GGUF cannot describe its beta_fast, beta_slow or truncate");
    if (config->rope.scaling == ROPE_LONG) // which its tensors will tell
        read.local_rope.scaling = ROPE_LONG;
    for (int64_t layer = 0; layer < config->blocks; layer++)
        if (read.is_local[layer] != config->is_local[layer] ||
            (read.is_local[layer] && read.local_rope.scaling != config->local_rope.scaling))
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                        "GGUF cannot describe the sliding windows of this %s model",
                        config->architecture->name);
    if (read.activation != config->activation)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "GGUF cannot describe its %s",
                    config->architecture->activation_key);
    if (read.gate_alpha != config->gate_alpha || read.gate_limit != config->gate_limit)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "GGUF cannot describe its swiglu_alpha or swiglu_limit");
    for (int row = 0; row < config_count_layers(config); row++)
        if (read.layers[row].keeps_scores != config->layers[row].keeps_scores)
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "GGUF cannot describe its norm_topk_prob");
    plan->query_factor = (float)attention_scale_of(config) == (float)attention_scale_of(&read)
                             ? 1
                             : (float)(attention_scale_of(config) / attention_scale_of(&read));
    if (plan->query_factor != 1 && !can_scale_queries(&plan->source.layout))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "GGUF cannot describe its scale of attention");
    return ASSAY_OK;
}

static assay_status describe_folder(export_plan *plan, const char *path, gguf_header *out,
                                    assay_error *error) {
    model_config *config = &plan->source.config;
    if (config->architecture->exports_as)
        config->architecture = config->architecture->exports_as;
    TRY(write_config(config, out, error));
    sampling_defaults_write(&plan->source.sampling, out);
    TRY(error_context(error, compare_with_reader(plan, out, error), "%s", path));
    assay_error cause;
    assay_tokenizer *tokenizer = assay_tokenizer_open(path, &cause);
    if (!tokenizer && cause.status != ASSAY_ERROR_NO_TOKENIZER)
        return FAIL(error, cause.status, "%s", cause.message);
    plan->progress.lacks_tokenizer = !tokenizer;
    assay_status status = tokenizer_write_gguf(tokenizer, plan->source.config.vocab, out, error);
    assay_tokenizer_close(tokenizer);
    return error_context(error, status, "%s", path);
}

// The blocks for drafts are not written, so what counts them is written anew, or not at all.
static bool is_outdated(const model_config *config, gguf_string key) {
    static const char *const outdated[] = {"general.file_type", "general.quantization_version",
                                           "general.alignment", "split.no",
                                           "split.count",       "split.tensors.count"};
    static const char *const with_drafts[] = {"block_count", "nextn_predict_layers",
                                              "attention.recurrent_layers"};
    for (int i = 0; i < COUNT_OF(outdated); i++)
        if (gguf_string_is(key, outdated[i]))
            return true;
    for (int i = 0; i < COUNT_OF(with_drafts) && config->draft_blocks; i++)
        if (gguf_string_is(key, key_of(config, with_drafts[i]).string))
            return true;
    return false;
}

// Ollama's files leave out settings that llama.cpp needs, or have them under other keys.
static assay_status copy_items(const model_source *source, gguf_header *out, assay_error *error) {
    const gguf_metadata *all = tensor_file_metadata(source->files[0]);
    gguf_metadata kept = {.items = malloc(all->count * sizeof *kept.items)};
    if (!kept.items)
        return FAIL_NO_MEMORY(error);
    for (const gguf_item *next = all->items; next < all->items + all->count; next++) {
        if (is_outdated(&source->config, next->key))
            continue;
        kept.items[kept.count++] = *next;
        gguf_add_item(out, next);
    }
    gguf_header implied = {0};
    assay_status status = write_config(&source->config, &implied, error);
    if (status == ASSAY_OK)
        status = add_others(&implied, &kept, out, error);
    gguf_header_free(&implied);
    free(kept.items);
    return status;
}

assay_status export_metadata(export_plan *plan, const char *path, gguf_header *out,
                             assay_error *error) {
    plan->query_factor = 1;
    TRY(plan->source.is_gguf ? copy_items(&plan->source, out, error)
                             : describe_folder(plan, path, out, error));
    gguf_add_integer(out, "general.file_type", layout_file_type(plan->type));
    gguf_add_integer(out, "general.quantization_version", 2);
    return ASSAY_OK;
}
