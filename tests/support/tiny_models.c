#include "support/tiny_models.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "formats/e4m3.h"
#include "model/layout.h"

enum { GGUF_ALIGNMENT = 32 };

static void *home;

static void remove_home(void) {
    temporary_teardown(&home);
}

// ---- Weights ----

// What a file is written from.
typedef struct blueprint {
    model_config config;
    model_layout layout;
    tiny_style style;
} blueprint;

typedef struct tiny_tensor {
    words name;
    weight shape;
    size_t count;
    float *values; // which the next tensor uses again
} tiny_tensor;

static bool is_named(const blueprint *model, int index, const char *gguf_name) {
    return index < model->layout.weight_count &&
           strcmp(layout_weight_name(&model->layout, index, true).string, gguf_name) == 0;
}

// As safetensors have them, or as llama.cpp's converter turns them into GGUF.
static void make_values(const blueprint *model, int index, tiny_tensor *self) {
    const model_config *config = &model->config;
    bool gguf = model->style.gguf;
    uint64_t seed =
        hash_string(HASH_START, layout_weight_name(&model->layout, index, false).string);
    bool adds_one = weight_is_norm(&self->shape) && (gguf || !config->architecture->offsets_norms);
    adds_one |= index % MOST_WEIGHTS == SCALE_WEIGHT;
    bool is_decay = strstr(self->name.string, "A_log"); // from e^-7 to e^1
    adds_one |= weight_is_norm(&self->shape) && self->shape.from_folder;
    bool interleaves =
        gguf && strcmp(config->architecture->name, "llama") == 0 &&
        (strstr(self->name.string, "attn_q.") || strstr(self->name.string, "attn_k."));
    int64_t columns = self->shape.columns, head = config->head_dim;
    for (int64_t i = 0; i < (int64_t)self->count; i++) {
        int64_t row = i / columns, in_head = row % head;
        if (interleaves)
            row += in_head / 2 + in_head % 2 * head / 2 - in_head;
        float steps = (float)(random_at(seed, (uint64_t)(row * columns + i % columns)) % 129) - 64;
        self->values[i] = steps / (self->shape.rows ? 256.0F : 128.0F) + (float)adds_one;
        self->values[i] = is_decay ? steps / 16 - 3 : self->values[i];
    }
    if (self->shape.compute && !self->shape.safetensors)
        self->shape.compute(config, self->values);
}

static float scale_of(const blueprint *model, int index) {
    float scale = model->style.value_scale != 0 ? model->style.value_scale : 1;
    if (is_named(model, index, "blk.1.attn_v.weight") ||
        is_named(model, index, "blk.1.attn_v.bias"))
        return scale;
    return is_named(model, index, "blk.1.attn_output.weight") ? 1 / scale : 1;
}

// Returns false if the file has no such tensor. The one after the layout's last is the extra one.
static bool make_tensor(const blueprint *model, int index, tiny_tensor *self) {
    const tiny_style *style = &model->style;
    bool is_extra = index == model->layout.weight_count;
    if (is_extra && !style->extra)
        return false;
    index = is_extra ? WEIGHT_EMBEDDING : index;
    self->shape = *layout_weight(&model->layout, index);
    self->name = layout_weight_name(&model->layout, index, style->gguf);
    if (!weight_is_used(&self->shape) || !*self->name.string)
        return false;
    if (self->shape.experts.half == HALF_UP) // the gate's tensor has it
        return false;
    if (self->shape.experts.half == HALF_GATE)
        *(self->shape.rows ? &self->shape.rows : &self->shape.columns) *= 2;
    self->count = (size_t)weight_values(&self->shape);
    free(self->values);
    self->values = malloc(self->count * sizeof(float));
    REQUIRE(self->values, "out of host memory");
    make_values(model, index, self);
    if (is_extra)
        snprintf(self->name.string, sizeof self->name.string, "%s", style->extra);
    float scale = scale_of(model, index);
    for (size_t i = 0; i < self->count; i++)
        self->values[i] *= scale;
    if (!style->tensor || strcmp(style->tensor, self->name.string) != 0)
        return true;
    for (size_t i = 0; style->not_a_number && i < (size_t)self->shape.columns; i++)
        self->values[i] = NAN;
    if (style->rename)
        snprintf(self->name.string, sizeof self->name.string, "%s", style->rename);
    return *self->name.string;
}

// ---- Files ----

// A file's tensors are described before their data, so both grow side by side.
typedef struct stream {
    FILE *file;
    char *data;
    size_t bytes;
} stream;

static void stream_open(stream *self) {
    self->file = open_memstream(&self->data, &self->bytes);
    REQUIRE(self->file, "out of host memory");
}

static void stream_move(stream *self, FILE *target) {
    fclose(self->file);
    fwrite(self->data, 1, self->bytes, target);
    free(self->data);
}

static void put_integer(FILE *file, uint64_t value, size_t bytes) {
    fwrite(&value, bytes, 1, file);
}

static void put_string(FILE *file, const char *string) {
    put_integer(file, strlen(string), 8);
    fputs(string, file);
}

static void put_values(FILE *file, const tiny_tensor *tensor, assay_type type) {
    void *converted = malloc(assay_type_bytes(type, tensor->count));
    assert_int_equal(assay_quantize(type, tensor->values, tensor->count, converted, NULL),
                     ASSAY_OK);
    fwrite(converted, 1, assay_type_bytes(type, tensor->count), file);
    free(converted);
}

static json_t *shape_in_folder(const weight *self) {
    json_int_t rows = self->rows, columns = self->columns, experts = self->experts.count;
    if (self->taps)
        return json_pack("[IiI]", columns / self->taps, 1, (json_int_t)self->taps);
    if (!experts)
        return rows ? json_pack("[II]", rows, columns) : json_pack("[I]", columns);
    if (!rows)
        return json_pack("[II]", experts, columns / experts);
    return self->experts.as_gpt_oss ? json_pack("[III]", experts, columns, rows / experts)
                                    : json_pack("[III]", experts, rows / experts, columns);
}

typedef struct shard_writer {
    const char *name;
    json_t *header, *map;
    stream data;
} shard_writer;

static void add_to_shard(shard_writer *self, const char *name, const tiny_tensor *tensor,
                         assay_type type, json_t *shape) {
    json_int_t begin = ftell(self->data.file);
    put_values(self->data.file, tensor, type);
    const char *dtype = type == ASSAY_BF16 ? "BF16" : type == ASSAY_F32 ? "F32" : "F8_E4M3";
    json_object_set_new(self->header, name,
                        json_pack("{ss so s[II]}", "dtype", dtype, "shape", shape, "data_offsets",
                                  begin, (json_int_t)ftell(self->data.file)));
    json_object_set_new(self->map, name, json_string(self->name));
}

static void add_scale_beside(shard_writer *self, const char *matrix, const char *ending,
                             float scale) {
    char name[160];
    snprintf(name, sizeof name, "%.*s.%s", (int)(strrchr(matrix, '.') - matrix), matrix, ending);
    if (scale != 0)
        add_to_shard(self, name, &(tiny_tensor){.count = 1, .values = &scale}, ASSAY_F32,
                     json_array());
}

// The scales are powers of two, so bf16 holds each product. Returns the type to write it in.
static assay_type round_to_f8(shard_writer *shard, const char *name, tiny_tensor *matrix,
                              const tiny_style *style) {
    json_int_t experts = max_i64(matrix->shape.experts.count, 1),
               rows = matrix->shape.rows / experts;
    json_int_t columns = matrix->shape.columns, bands = ceil_div(rows, style->f8_rows),
               groups = ceil_div(columns, style->f8_columns);
    tiny_tensor scales = {.count = (size_t)(experts * bands * groups)};
    scales.values = malloc(scales.count * sizeof(float));
    REQUIRE(scales.values, "out of host memory");
    for (size_t i = 0; i < scales.count; i++)
        scales.values[i] = ldexpf(1, -6 - (int)(random_at(hash_string(HASH_START, name), i) % 4));
    for (int64_t i = 0; i < (int64_t)matrix->count; i++) {
        int64_t band = i / columns / rows * bands + i / columns % rows / style->f8_rows;
        float scale = scales.values[band * groups + i % columns / style->f8_columns];
        matrix->values[i] = e4m3_to_float(e4m3_from_float(matrix->values[i] / scale)) *
                            (style->f8_suffix ? 1 : scale);
    }
    char other[160];
    snprintf(other, sizeof other, "%s%s", name, style->f8_suffix ? style->f8_suffix : "");
    if (style->f8_suffix)
        add_to_shard(shard, other, &scales, ASSAY_F32,
                     experts > 1 ? json_pack("[III]", experts, bands, groups)
                                 : json_pack("[II]", bands, groups));
    add_scale_beside(shard, name, "input_scale", style->input_scale);
    if (strstr(name, "k_proj"))
        add_scale_beside(shard, name, "k_scale", style->cache_scale);
    if (strstr(name, "v_proj"))
        add_scale_beside(shard, name, "v_scale", 2 * style->cache_scale);
    free(scales.values);
    return style->f8_suffix ? ASSAY_F8_E4M3 : ASSAY_BF16;
}

static void write_shard(const char *folder, const blueprint *model, const char *prefix, int shard,
                        json_t *map) {
    const tiny_style *style = &model->style;
    const char *file_name = !style->sharded ? "model.safetensors"
                            : shard         ? "second.safetensors"
                                            : "first.safetensors";
    static tiny_tensor tensor;
    shard_writer writer = {.name = file_name, .header = json_object(), .map = map};
    stream_open(&writer.data);
    for (int i = shard; i <= model->layout.weight_count; i += 1 + style->sharded) {
        if (!make_tensor(model, i, &tensor))
            continue;

        char name[128];
        snprintf(name, sizeof name, "%s%s", i == WEIGHT_OUTPUT ? "" : prefix, tensor.name.string);
        bool is_rounded = style->f8_rows && tensor.shape.rows && i >= MOST_WEIGHTS &&
                          !tensor.shape.is_never_rounded;
        add_to_shard(&writer, name, &tensor,
                     is_rounded ? round_to_f8(&writer, name, &tensor, style) : ASSAY_BF16,
                     shape_in_folder(&tensor.shape));
    }
    FILE *file = fopen(temporary_path(folder, file_name).string, "wb");
    char *dumped = json_dumps(writer.header, 0);
    REQUIRE(file && dumped, "cannot write %s", file_name);
    put_string(file, dumped);
    stream_move(&writer.data, file);
    fclose(file);
    free(dumped);
    json_decref(writer.header);
}

static void write_folder(const char *folder, json_t *settings, const blueprint *model) {
    const tiny_style *style = &model->style;
    assert_int_equal(mkdir(folder, 0700), 0);
    json_dump_file(settings, temporary_path(folder, "config.json").string, 0);
    const char *prefix =
        json_object_get(settings, "text_config") ? "language_model.model." : "model.";
    json_t *map = json_object(), *index = json_pack("{so}", "weight_map", map);
    for (int shard = 0; shard <= style->sharded; shard++)
        write_shard(folder, model, prefix, shard, map);
    if (style->sharded)
        json_dump_file(index, temporary_path(folder, "model.safetensors.index.json").string, 0);
    json_decref(index);
}

// The keys that llama.cpp's converter writes, less the architecture's name in front.
static json_t *gguf_settings(const model_config *config) {
    json_t *settings = json_pack(
        "{si si si si si si si sf sf}", "block_count", (int)config->blocks, "embedding_length",
        (int)config->dim, "feed_forward_length", (int)config->layers[1].sizes[0],
        "attention.head_count", (int)config->heads, "attention.head_count_kv",
        (int)config->kv_heads, "attention.key_length", (int)config->head_dim, "context_length",
        (int)config->context, "attention.layer_norm_rms_epsilon", config->norm_eps,
        "rope.freq_base", config->rope.base);
    if (strcmp(config->architecture->name, "gemma3") == 0)
        json_object_update_new(
            settings, json_pack("{si si sf sf ss sf}", "attention.sliding_window", 8,
                                "attention.sliding_window_pattern", 2, "rope.freq_base_swa", 100.0,
                                "final_logit_softcapping", 5.0, "rope.scaling.type", "linear",
                                "rope.scaling.factor", 4.0));
    json_object_set_new(settings, "general.architecture", json_string(config->architecture->name));
    return settings;
}

// Of flags, or of small integers.
static void put_array(FILE *file, const json_t *values) {
    put_integer(file, GGUF_ARRAY, 4);
    put_integer(file, json_is_boolean(json_array_get(values, 0)) ? GGUF_BOOL : GGUF_U8, 4);
    put_integer(file, json_array_size(values), 8);
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        put_integer(file, json_is_true(value) ? 1 : (uint64_t)json_integer_value(value), 1);
    }
}

static void put_settings(FILE *file, json_t *settings) {
    const char *key, *family = json_string_value(json_object_get(settings, "general.architecture"));
    json_t *value;
    json_object_foreach(settings, key, value) {
        char whole[128];
        snprintf(whole, sizeof whole, "%s.%s", family, key);
        bool is_global = strncmp(key, "general.", 8) == 0 || strncmp(key, "prism.", 6) == 0;
        put_string(file, is_global ? key : whole);
        if (json_is_array(value)) {
            put_array(file, value);
            continue;
        }
        put_integer(file,
                    json_is_string(value) ? GGUF_STRING
                    : json_is_real(value) ? GGUF_F32
                                          : GGUF_U32,
                    4);
        if (json_is_string(value))
            put_string(file, json_string_value(value));
        else if (json_is_real(value))
            fwrite(&(float){(float)json_real_value(value)}, sizeof(float), 1, file);
        else
            put_integer(file, (uint64_t)json_integer_value(value), 4);
    }
}

static void write_gguf(const char *path, json_t *settings, const blueprint *model) {
    const tiny_style *style = &model->style;
    static tiny_tensor tensor;
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(settings, next, key, value) {
        if (json_is_null(value))
            json_object_del(settings, key);
    }
    stream list, data;
    stream_open(&list);
    stream_open(&data);
    uint64_t count = 0;
    for (int i = 0; i <= model->layout.weight_count; i++) {
        if (!make_tensor(model, i, &tensor))
            continue;
        // Layer 0 has v apart from q and k, layer 1 has all three apart, and layer 2 gate and up.
        bool is_f32 = !tensor.shape.rows || is_named(model, i, "blk.0.attn_v.weight") ||
                      is_named(model, i, "blk.1.attn_k.weight") ||
                      is_named(model, i, "blk.2.ffn_up.weight");
        bool is_odd = style->gguf_type && strcmp(style->tensor, tensor.name.string) == 0;
        put_string(list.file, tensor.name.string);
        put_integer(list.file, tensor.shape.rows ? 2 : 1, 4);
        put_integer(list.file, (uint64_t)tensor.shape.columns, 8);
        if (tensor.shape.rows)
            put_integer(list.file, (uint64_t)tensor.shape.rows, 8);
        put_integer(list.file, is_odd ? style->gguf_type : is_f32 ? 0 : 30, 4);
        put_integer(list.file, (uint64_t)ftell(data.file), 8);
        put_values(data.file, &tensor, is_f32 ? ASSAY_F32 : ASSAY_BF16);
        count++;
    }
    FILE *file = fopen(path, "wb");
    REQUIRE(file, "cannot write %s", path);
    fputs("GGUF", file);
    put_integer(file, 3, 4);
    put_integer(file, count, 8);
    put_integer(file, json_object_size(settings), 8);
    put_settings(file, settings);
    stream_move(&list, file);
    while (ftell(file) % GGUF_ALIGNMENT)
        fputc(0, file);
    stream_move(&data, file);
    fclose(file);
}

static void apply_changes(json_t *settings, const char *changes) {
    char quoted[512];
    snprintf(quoted, sizeof quoted, "%s", changes ? changes : "{}");
    for (char *quote = quoted; (quote = strchr(quote, '\''));)
        *quote = '"';
    REQUIRE(json_object_update_new(settings, json_loads(quoted, 0, NULL)) == 0, "%s", quoted);
}

test_path tiny_model(const char *name, tiny_style style) {
    static int count;
    if (!home)
        REQUIRE(temporary_setup(&home) == 0 && atexit(remove_home) == 0, "no temporary folder");
    char file_name[64];
    snprintf(file_name, sizeof file_name, "%s.json", name);
    json_t *settings =
        json_load_file(temporary_path("tests/data/models", file_name).string, 0, NULL);
    if (style.vocab)
        json_object_set_new(settings, "vocab_size", json_integer(style.vocab));
    apply_changes(settings, style.shape);
    blueprint model = {.style = style};
    assay_error error;
    ASSERT_OK(config_from_json(settings, &model.config, &error), &error);
    ASSERT_OK(layout_open(&model.layout, &model.config, &error), &error);
    if (style.gguf) {
        json_decref(settings);
        settings = gguf_settings(&model.config);
    }
    apply_changes(settings, style.changes);
    snprintf(file_name, sizeof file_name, "%s-%d%s", name, count++, style.gguf ? ".gguf" : "");
    test_path path = temporary_path(home, file_name);
    (style.gguf ? write_gguf : write_folder)(path.string, settings, &model);
    layout_close(&model.layout);
    json_decref(settings);
    return path;
}
