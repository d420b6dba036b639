// Finding a model's files: GGUF, or config.json beside safetensors. Either may be in parts.
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "files/gguf_parts.h"
#include "model/load/source.h"

typedef struct file_path {
    char string[PATH_MAX];
} file_path;

static file_path path_in(const char *folder, const char *name) {
    file_path path = {""};
    string_append(path.string, sizeof path.string, "%s/%s", folder, name);
    return path;
}

static assay_status add_file(model_source *self, const char *path, assay_error *error) {
    tensor_file **files = realloc(self->files, (self->file_count + 1) * sizeof(tensor_file *));
    if (!files)
        return FAIL_NO_MEMORY(error);
    self->files = files;
    TRY(tensor_file_open(path, &files[self->file_count], error));
    self->file_count++;
    return ASSAY_OK;
}

// ---- GGUF ----

static const file_tensor *find_in_gguf(const model_source *self, const char *name) {
    const file_tensor *tensor = NULL;
    for (size_t i = 0; i < self->file_count && !tensor; i++)
        tensor_file_find(self->files[i], name, &tensor, NULL);
    return tensor;
}

// 0 if the latest file lacks it.
static int64_t split_key(const model_source *self, const char *key) {
    const gguf_metadata *metadata = tensor_file_metadata(self->files[self->file_count - 1]);
    int64_t value = 0;
    return metadata && gguf_get_integer(metadata, key, &value, NULL) == ASSAY_OK ? value : 0;
}

// The first part has all the metadata, and each has some of the tensors.
static assay_status add_other_parts(model_source *self, const char *path, assay_error *error) {
    int64_t count = split_key(self, "split.count");
    gguf_part named = gguf_part_of(path);
    if (count > 1 &&
        (split_key(self, "split.no") != 0 || named.number != 1 || named.count != count))
        return FAIL(error, ASSAY_ERROR_FILE,
                    "it is a part of a split GGUF file; name the first, which must end in "
                    "-00001-of-%05" PRId64 ".gguf",
                    count);
    for (int number = 2; number <= count; number++) {
        char other[PATH_MAX];
        gguf_name_part(path, number, other);
        TRY(add_file(self, other, error));
        if (split_key(self, "split.no") != number - 1 || split_key(self, "split.count") != count)
            return FAIL(error, ASSAY_ERROR_FILE, "%s is not the part that its name says", other);
    }
    return ASSAY_OK;
}

static bool lacks_global_values(const model_source *self) {
    int64_t block = 0;
    while (block < self->config.blocks && self->config.is_local[block])
        block++;
    words name = {""};
    string_append(name.string, sizeof name.string, "blk.%" PRId64 ".attn_v.weight", block);
    return !find_in_gguf(self, name.string);
}

// What GGUF has no keys for.
static void follow_tensors(model_source *self) {
    model_config *config = &self->config;
    config->ties_output = !find_in_gguf(self, "output.weight");
    if (config->rope.scaling == ROPE_UNSCALED && find_in_gguf(self, "rope_freqs.weight"))
        config->rope.scaling = ROPE_LLAMA3;
    if (config->rope.scaling == ROPE_UNSCALED && find_in_gguf(self, "rope_factors_long.weight"))
        config->local_rope.scaling = config->rope.scaling = ROPE_LONG;
    for (int row = 0; row < config_count_layers(config); row++) {
        layer *listed = &config->layers[row];
        bool attends = listed->kind == &attention_layer;
        if (listed->norms_values)
            config->keys_are_values = lacks_global_values(self);
        if (listed->is_fused)
            continue;
        listed->has_bias |=
            !!find_in_gguf(self, attends ? "blk.0.attn_q.bias" : "blk.0.ffn_gate.bias");
        listed->has_output_bias =
            find_in_gguf(self, attends ? "blk.0.attn_output.bias" : "blk.0.ffn_down.bias");
    }
}

static assay_status read_gguf(model_source *self, const char *path, assay_error *error) {
    const gguf_metadata *metadata = tensor_file_metadata(self->files[0]);
    if (!metadata)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "it is not GGUF; for safetensors, name the folder that has config.json");
    TRY(add_other_parts(self, path, error));
    // Where that is missing, the check of the tensors will say so.
    const file_tensor *embedding = find_in_gguf(self, "token_embd.weight");
    int64_t vocab = embedding && embedding->count ? embedding->shape[0] : 1;
    TRY(config_from_gguf(metadata, vocab, &self->config, error));
    self->is_gguf = true;
    follow_tensors(self);
    return sampling_defaults_read(&(settings){metadata, "general.sampling"}, &self->sampling,
                                  error);
}

// ---- Hugging Face ----

static assay_status read_json(const char *path, json_t **result, assay_error *error) {
    mapped_file file;
    TRY(file_map(path, &file, error));
    json_error_t problem;
    size_t mark = byte_order_mark_bytes(file.data, file.bytes);
    // As reals, since a large rope_theta may be written as an integer.
    *result = json_loadb(file.data ? (const char *)file.data + mark : "", file.bytes - mark,
                         JSON_DECODE_INT_AS_REAL, &problem);
    file_unmap(&file);
    return *result ? ASSAY_OK
                   : FAIL(error, ASSAY_ERROR_FILE, "%s is not valid JSON: line %d: %s", path,
                          problem.line, problem.text);
}

// `opened` collects the names of the shards, as the keys of an object.
static assay_status add_shards(model_source *self, const char *folder, json_t *map, json_t *opened,
                               assay_error *error) {
    if (json_object_size(map) == 0)
        return FAIL(error, ASSAY_ERROR_FILE, "%s: the index of its shards has no weight_map",
                    folder);
    for (void *item = json_object_iter(map); item; item = json_object_iter_next(map, item)) {
        const char *shard = json_string_value(json_object_iter_value(item));
        if (!shard || strchr(shard, '/'))
            return FAIL(error, ASSAY_ERROR_FILE, "%s: the index puts %s in no file of this folder",
                        folder, json_object_iter_key(item));
        if (json_object_get(opened, shard))
            continue;
        if (json_object_set_new(opened, shard, json_true()) != 0)
            return FAIL_NO_MEMORY(error);
        TRY(add_file(self, path_in(folder, shard).string, error));
    }
    return ASSAY_OK;
}

static assay_status add_safetensors(model_source *self, const char *folder, assay_error *error) {
    file_path whole = path_in(folder, "model.safetensors");
    file_path index_path = path_in(folder, "model.safetensors.index.json");
    if (access(whole.string, F_OK) == 0)
        return add_file(self, whole.string, error);
    if (access(index_path.string, F_OK) != 0)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "%s has neither model.safetensors nor model.safetensors.index.json", folder);
    json_t *index;
    TRY(read_json(index_path.string, &index, error));
    json_t *opened = json_object();
    assay_status status =
        add_shards(self, folder, json_object_get(index, "weight_map"), opened, error);
    json_decref(opened);
    json_decref(index);
    TRY(status);
    return tensor_file_join_shards(self->files, self->file_count, error);
}

// `*result` is NULL if there is no such file.
static assay_status read_optional_json(const char *path, json_t **result, assay_error *error) {
    *result = NULL;
    return access(path, F_OK) == 0 ? read_json(path, result, error) : ASSAY_OK;
}

// ModelOpt has not always repeated this in config.json.
static assay_status read_modelopt_config(model_source *self, const char *folder,
                                         assay_error *error) {
    file_path path = path_in(folder, "hf_quant_config.json");
    json_t *json;
    TRY(read_optional_json(path.string, &json, error));
    assay_status status =
        config_read_modelopt(&self->config, json_object_get(json, "quantization"), error);
    json_decref(json);
    return error_context(error, status, "%s", path.string);
}

static assay_status read_generation_config(model_source *self, const char *folder,
                                           assay_error *error) {
    file_path path = path_in(folder, "generation_config.json");
    json_t *json;
    TRY(read_optional_json(path.string, &json, error));
    assay_status status = sampling_defaults_read(&(settings){.json = json}, &self->sampling, error);
    json_decref(json);
    return error_context(error, status, "%s", path.string);
}

assay_status source_open_files(const char *path, model_source *self, assay_error *error) {
    if (!file_is_folder(path)) {
        const char *extension = strrchr(path, '.');
        if (extension && strcmp(extension, ".json") == 0)
            return FAIL(error, ASSAY_ERROR_FILE, "%s is only part of a model; name its folder",
                        path);
        TRY(add_file(self, path, error));
        return error_context(error, read_gguf(self, path, error), "%s", path);
    }
    file_path config_path = path_in(path, "config.json");
    json_t *config;
    TRY(read_json(config_path.string, &config, error));
    assay_status status = config_from_json(config, &self->config, error);
    bool tells_quantization = json_is_object(json_object_get(config, "quantization_config"));
    json_decref(config);
    TRY(error_context(error, status, "%s", config_path.string));
    if (!tells_quantization)
        TRY(read_modelopt_config(self, path, error));
    TRY(read_generation_config(self, path, error));
    return add_safetensors(self, path, error);
}
