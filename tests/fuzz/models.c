// A model's config.json, and a model in GGUF. One that loads is run, so that settings which pass
// the loader meet the ops too.
#include <assay/model.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/sizes.h"
#include "fuzz/targets.h"
#include "model/export/export.h"

enum { MOST_WEIGHT_BYTES = 128 * KIB, CONTEXT = 6 };

static const char *const names[] = {"llama", "qwen2", "qwen3", "gemma3", "gemma3_with_images"};

static assay_status generate(const assay_model *model, assay_error *error) {
    assay_sequence *sequence =
        assay_sequence_new(model, ASSAY_SEQUENCE(.context = CONTEXT, .chunk = 2), error);
    const assay_generation *generation =
        ASSAY_GENERATION(.prompt = (const int32_t[3]){0}, .prompt_count = 3, .most_tokens = 2);
    bool has_run = sequence && assay_generate(sequence, generation, error);
    assay_sequence_free(sequence);
    return has_run ? ASSAY_OK : error->status;
}

static assay_status run_model(const char *path, assay_error *error) {
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 1), error);
    REQUIRE(device, "%s", error->message);
    assay_model *model = assay_model_open(device, path, NULL, error);
    assay_status status = model ? generate(model, error) : error->status;
    assay_model_close(model);
    assay_device_close(device);
    return status;
}

// ---- config.json; then, after a zero byte, any index of its shards ----

// Weights of the shapes that the config asks for, all zero. Too large a model gets none.
static void write_weights(const char *folder, const model_config *config) {
    text header = {0};
    text_add_bytes(&header, &(uint64_t){0}, sizeof(uint64_t));
    int64_t end = 0;
    model_layout layout;
    assert_int_equal(layout_open(&layout, config, NULL), ASSAY_OK);
    for (int i = 0; i < layout.weight_count && end <= MOST_WEIGHT_BYTES; i++) {
        weight shape = *layout_weight(&layout, i);
        if (!weight_is_used(&shape) || !shape.safetensors)
            continue;
        text_add(&header, "%c\"%s\":{\"dtype\":\"F16\",\"shape\":[", end ? ',' : '{',
                 layout_weight_name(&layout, i, false).string);
        if (shape.rows)
            text_add(&header, "%" PRId64 ",", shape.rows);
        text_add(&header, "%" PRId64 "],\"data_offsets\":[%" PRId64 ",", shape.columns, end);
        end = saturating_add(end, saturating_mul(2 * max_i64(shape.rows, 1), shape.columns));
        text_add(&header, "%" PRId64 "]}", end);
    }
    layout_close(&layout);
    text_add(&header, "}");
    memcpy(header.data, &(uint64_t){header.length - sizeof(uint64_t)}, sizeof(uint64_t));
    test_path path = write_input(folder, "model.safetensors", span_of_text(&header));
    if (end <= MOST_WEIGHT_BYTES)
        assert_int_equal(truncate(path.string, (off_t)header.length + end), 0);
    text_free(&header);
}

static void write_folder(const char *folder, span input) {
    write_input(folder, "config.json", input);
    json_t *settings = json_loadb(input.data, input.length, 0, NULL);
    model_config config;
    if (config_from_json(settings, &config, NULL) == ASSAY_OK)
        write_weights(folder, &config);
    json_decref(settings);
}

// The tests' models, made smaller still. The result is to be freed.
static char *small_config(const char *name) {
    test_path path = temporary_path("tests/data/models", name);
    string_append(path.string, sizeof path.string, ".json");
    json_t *root = json_load_file(path.string, 0, NULL);
    json_t *inner = json_object_get(root, "text_config");
    json_object_update_new(inner ? inner : root,
                           json_pack("{si si si si si si si}", "num_hidden_layers", 2,
                                     "hidden_size", 32, "intermediate_size", 4, "vocab_size", 4,
                                     "num_attention_heads", 2, "num_key_value_heads", 1, "head_dim",
                                     4));
    char *dumped = json_dumps(root, JSON_COMPACT);
    REQUIRE(dumped, "cannot read %s", path.string);
    json_decref(root);
    return dumped;
}

static void make_configs(const seeding *out) {
    for (int i = 0; i < COUNT_OF(names); i++) {
        char *config = small_config(names[i]);
        text seed = {0};
        text_add(&seed, "%s%c%s", config, 0, i ? "" : "{\"weight_map\":{\"a\":\"shard\"}}");
        out->visit(span_of_text(&seed), out->user);
        text_free(&seed);
        free(config);
    }
}

static assay_status run_config(const char *folder, span input, assay_error *error) {
    test_path whole = temporary_path(folder, "model.safetensors");
    write_folder(folder, take_part(&input));
    write_input(folder, "model.safetensors.index.json", input);
    if (input.length > 0)
        rename(whole.string, temporary_path(folder, "shard").string);
    return run_model(folder, error);
}

const fuzz_target target_config = {"config", make_configs, run_config};

// ---- GGUF ----

static assay_status go_on(const export_progress *progress, void *user, assay_error *error) {
    (void)progress, (void)user, (void)error;
    return ASSAY_OK;
}

static void make_ggufs(const seeding *out) {
    test_path path = temporary_path(out->folder, "seed.gguf");
    for (int i = 0; i < COUNT_OF(names); i++) {
        char *config = small_config(names[i]);
        write_folder(out->folder, span_of(config));
        free(config);
        // GGUF cannot describe every model's windows.
        if (export_model(out->folder, path.string, ASSAY_Q4_0, go_on, NULL, NULL) == ASSAY_OK)
            seed_with_file(out, path.string);
    }
}

static assay_status run_gguf(const char *folder, span input, assay_error *error) {
    test_path path = write_input(folder, "model.gguf", input);
    TRY(run_model(path.string, error));
    return export_model(path.string, "/dev/null", ASSAY_Q8_0, go_on, NULL, error);
}

const fuzz_target target_gguf_model = {"gguf_model", make_ggufs, run_gguf};
