#include "fuzz/large_inputs.h"

#include <assay/ops.h>
#include <stdlib.h>

#include "harness/report/report.h"
#include "harness/results/comparison.h"
#include "model/text/tokenizer.h"
#include "runtime/records.h"
#include "support/tiny_tokenizers.h"

static void repeat(const large_input *self, int count, const char *folder, text *out) {
    (void)folder;
    text_add(out, "%s", self->head ? self->head : "");
    for (int number = 1; number <= count; number++)
        for (const char *next = self->piece; *next; next++)
            if (*next == '$')
                text_add(out, "%d", number);
            else
                text_add_bytes(out, next, 1);
    text_add(out, "%s", self->tail ? self->tail : "");
}

static void add_zeros(text *out, int64_t bytes) {
    while (bytes-- > 0)
        text_add_bytes(out, "", 1);
}

// ---- Tensor files ----

static void finish_gguf(gguf_header *header, text *out) {
    assay_error error;
    ASSERT_OK(gguf_header_finish(header, out, &error), &error);
    add_zeros(out, header->data_bytes);
    gguf_header_free(header);
}

static void make_gguf(const large_input *self, int count, const char *folder, text *out) {
    (void)self, (void)folder;
    gguf_header header = {0};
    for (int i = 0; i < count; i++) {
        words name = {""};
        string_append(name.string, sizeof name.string, "blk.%d.weight", i);
        gguf_add_string(&header, name.string, "value");
        gguf_add_tensor(&header, name.string, ASSAY_F32, (int64_t[]){0, 0, 8});
    }
    finish_gguf(&header, out);
}

static void make_safetensors(const large_input *self, int count, const char *folder, text *out) {
    (void)self, (void)folder;
    add_zeros(out, sizeof(uint64_t));
    for (int i = 0; i < count; i++)
        text_add(out, "%c\"t%d\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[%d,%d]}",
                 i ? ',' : '{', i, 4 * i, 4 * i + 4);
    text_add(out, "}");
    memcpy(out->data, &(uint64_t){out->length - sizeof(uint64_t)}, sizeof(uint64_t));
    add_zeros(out, 4L * count);
}

static void make_npy(const large_input *self, int count, const char *folder, text *out) {
    (void)self, (void)folder;
    words header = {""};
    string_append(header.string, sizeof header.string,
                  "{'descr': '>f2', 'fortran_order': True, 'shape': (%d, 64)}", count);
    text_add(out, "\x93NUMPY\1%c%c%c%s", 0, (int)strlen(header.string), 0, header.string);
    add_zeros(out, 2L * 64 * count);
}

// ---- Tokenizers ----

// Each token is a number, which is merged from a shorter one and a digit.
static json_t *with_numbers(int count) {
    json_t *described = tiny_byte_level(), *model = json_object_get(described, "model");
    json_t *added = json_object_get(described, "added_tokens");
    for (int number = 10, id = 266; number < count; number++) {
        words token = {""};
        string_append(token.string, sizeof token.string, "%d", number);
        json_object_set_new(json_object_get(model, "vocab"), token.string, json_integer(id++));
        json_array_append_new(json_object_get(model, "merges"),
                              json_sprintf("%d %d", number / 10, number % 10));
        if (number % 10 == 0)
            json_array_append_new(added, json_pack("{si so}", "id", id++, "content",
                                                   json_sprintf("<unused%d>", number)));
    }
    return described;
}

static void add_tokenizer(json_t *described, text *out) {
    char *dumped = json_dumps(described, JSON_COMPACT);
    text_add(out, "%c{}%c%s", 0, 0, dumped);
    free(dumped);
    json_decref(described);
}

static void make_vocabulary(const large_input *self, int count, const char *folder, text *out) {
    if (self->target == &target_tokenizer_json) {
        add_tokenizer(with_numbers(count), out);
        return;
    }
    const assay_tokenizer *tokenizer =
        open_tokenizer(write_tokenizer(folder, with_numbers(count), NULL, NULL).string);
    gguf_header header = {0};
    assay_error error;
    ASSERT_OK(tokenizer_write_gguf(tokenizer, tokenizer->info.token_count, &header, &error),
              &error);
    finish_gguf(&header, out);
}

static void make_byte_text(const large_input *self, int count, const char *folder, text *out) {
    repeat(self, count, folder, out);
    json_t *described = tiny_byte_level();
    json_object_set_new(described, "normalizer", json_pack("{ss}", "type", "NFC"));
    add_tokenizer(described, out);
}

static void make_piece_text(const large_input *self, int count, const char *folder, text *out) {
    repeat(self, count, folder, out);
    add_tokenizer(tiny_sentencepiece(), out);
}

// ---- Uses that no fuzz target makes ----

static assay_status compare_with_itself(const char *folder, span input, assay_error *error) {
    saved_run run;
    comparison changes = {0};
    text page = {0};
    ASSERT_OK(saved_run_read(write_input(folder, "results.json", input).string, &run, error),
              error);
    ASSERT_OK(compare_runs(&run, &run, 0.02, &changes, error), error);
    assert_int_equal(changes.count, run.result_count);
    report_write((saved_run[]){run, run}, 2, &page);
    assert_true(strstr(text_string(&page), "Sweep") && strstr(text_string(&page), "Ladder"));
    text_free(&page);
    free(changes.pairs);
    saved_run_free(&run);
    return ASSAY_OK;
}

// For each byte, a stage with an op that writes a buffer of its own.
static assay_status run_long_batch(const char *folder, span input, assay_error *error) {
    (void)folder;
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cpu", .threads = 1), error);
    assay_batch *batch = assay_batch_new(device);
    float *values = calloc(input.length + 1, 2 * sizeof *values);
    assay_tensor x =
        ASSAY_TENSOR(assay_buffer_adopt(device, values, sizeof *values, error), ASSAY_F32, 1);
    for (size_t i = 1; i <= input.length; i++) {
        assay_tensor out = x;
        out.buffer = assay_buffer_adopt(device, values + 2 * i, sizeof *values, error);
        assay_batch_mark(batch, "stage");
        assay_batch_add(batch, ASSAY_ADD(.a = x, .b = x, .out = out));
        assay_buffer_free(out.buffer);
    }
    assay_status status = assay_batch_submit(batch, error);
    assay_batch_free(batch);
    assay_buffer_free(x.buffer);
    assay_device_close(device);
    free(values);
    return status;
}

static const fuzz_target two_runs = {.run = compare_with_itself},
                         long_batch = {.run = run_long_batch};

// ---- The list ----

#define LINES "//@ in x f32[1, 8]\n//@ out y f32[1, 8]\n//@ reference copy x=x out=y\n//@ grid 1\n"
#define WGSL_HEAD                                                                                  \
    LINES "@group(0) @binding(0) var<storage> x: array<f32>;\n"                                    \
          "@group(0) @binding(1) var<storage, read_write> y: array<f32>;\n"
#define WGSL_MAIN "@compute @workgroup_size(8) fn main() {"
#define CUDA_HEAD LINES "//@ block 32\n"
#define CUDA_KERNEL "kernel(const float *x, float *y) {}"

#define RESULT(variant, m, chosen)                                                                 \
    "{\"op\": \"matmul\", \"variant\": \"" variant "\", \"status\": \"pass\", \"chosen\": " chosen \
    ", \"case\": {\"m\": " m ", \"n\": 64, \"k\": 64}, \"gb_per_s\": 1, \"tflop_per_s\": 1, "      \
    "\"of_limit\": 0.5, \"time_us\": {\"median\": " m ", \"low\": 1, \"high\": " m "}}"
#define RESULTS_HEAD                                                                               \
    "{\"schema\": 1, \"device\": {\"backend\": \"cpu\", \"name\": \"\", \"limits\": "              \
    "{\"read_gb_per_s\": 9, \"f32_tflop_per_s\": 9}}, \"results\": [" RESULT("first", "1",         \
                                                                             "false")

const large_input large_inputs[] = {
    {"GGUF tensors and keys", &target_tensors, 1500, make_gguf},
    {"safetensors", &target_tensors, 1500, make_safetensors},
    {"npy", &target_tensors, 2000, make_npy},
    {"tokenizer.json", &target_tokenizer_json, 30000, make_vocabulary},
    {"a tokenizer in GGUF", &target_gguf_tokenizer, 30000, make_vocabulary},
    {"text", &target_tokenizer_json, 3000, make_byte_text, .piece = "abc é $<think>\n"},
    {"text, in pieces", &target_tokenizer_json, 3000, make_piece_text, .piece = "ab é $<s>\n"},
    {"one word", &target_tokenizer_json, 30000, make_byte_text, .piece = "a"},
    {"one word, in pieces", &target_tokenizer_json, 15000, make_piece_text, .piece = "ab"},
    {"spaces", &target_tokenizer_json, 30000, make_byte_text, .piece = " ", .tail = "a"},
    {"combining marks", &target_tokenizer_json, 5000, make_byte_text, "e", "\xcc\x81\xcc\xa3"},
    {"broken UTF-8", &target_tokenizer_json, 10000, make_byte_text, .piece = "\xf0\x9f"},
    {"WGSL statements", &target_kernel_file, 1500, repeat, WGSL_HEAD WGSL_MAIN,
     "var a$ = x[arrayLength(&x) - $]; // {{ 1 }}\n", "}"},
    {"WGSL declarations", &target_kernel_file, 700, repeat, WGSL_HEAD,
     "override o$ = 1; struct S$ { a: f32 } fn f$() -> f32 { return 1; }\n", WGSL_MAIN "}"},
    {"WGSL workgroup memory", &target_kernel_file, 700, repeat, WGSL_HEAD,
     "var<workgroup> w$: array<f32, c$>; const c$ = 1;\n", WGSL_MAIN "}"},
    {"WGSL entries", &target_kernel_file, 700, repeat, "//@ entry main\n" WGSL_HEAD,
     "struct I$ { @builtin(subgroup_id) s: u32, @builtin(local_invocation_id) l: vec3u }\n"
     "@compute @workgroup_size(8, 2) fn f$(i: I$) {}\n",
     WGSL_MAIN "}"},
    {"WGSL entries, unclosed", &target_kernel_file, 1500, repeat, WGSL_HEAD WGSL_MAIN "}",
     "@workgroup_size(8, 2) fn (\n"},
    {"WGSL sizes, unclosed", &target_kernel_file, 1500, repeat, WGSL_HEAD WGSL_MAIN "}",
     "@workgroup_size(8, \n"},
    {"WGSL keywords alone", &target_kernel_file, 2000, repeat, WGSL_HEAD WGSL_MAIN "}",
     "enable override var<storage> struct S {\n"},
    {"a long number in WGSL", &target_kernel_file, 10000, repeat, WGSL_HEAD "const c = 0.", "3",
     ";" WGSL_MAIN "}"},
    {"CUDA functions", &target_kernel_file, 1000, repeat, CUDA_HEAD,
     "#define A$ 1\nvoid h$() { cudaMalloc(); } __device__ int d$() { return 1; }\n",
     "__global__ void " CUDA_KERNEL},
    {"CUDA keywords alone", &target_kernel_file, 1500, repeat, CUDA_HEAD, "__global__ ",
     "void " CUDA_KERNEL},
    {"a long name in CUDA", &target_kernel_file, 10000, repeat, CUDA_HEAD "__global__ ", "T",
     " " CUDA_KERNEL},
    {"template tags", &target_template, 3000, repeat,
     .piece = "{% if n > $ %}\n{% include \"part\" %}{% else %}{{ n + $ }}{% endif %}\n"},
    {"template tags on one line", &target_template, 5000, repeat,
     .piece = "{% for i in range(2) %}{{ i }}{% endfor %} "},
    {"results, compared and drawn", &two_runs, 300, repeat, RESULTS_HEAD,
     "," RESULT("fast", "$", "true") "," RESULT("plain", "$", "false"), "]}"},
    {"tuning records", &target_records, 5000, repeat, RECORDS_HEADING "1\n", "matmul m=$\tplain\n"},
    {"a long batch", &long_batch, 2000, repeat, .piece = "."},
    {0},
};
