// Running a language model, of the architectures that docs/models.md lists. Link libassay_model.
//
// A model is weights on a device. It never changes, so threads may share it. A sequence is one text
// that the model is reading or writing, with its KV cache. It belongs to one thread at a time, and
// keeps its model alive, as the model keeps its device: they may be freed in any order.
#ifndef ASSAY_MODEL_H
#define ASSAY_MODEL_H

#include <assay/tokenizer.h>

#ifdef __cplusplus
extern "C" {
#endif

// ---- Models ----

typedef struct assay_model assay_model;

// What matrices of f8_e4m3 are multiplied by, unless the math is exact.
typedef enum assay_activations {
    // f8_e4m3 where the device `multiplies_f8`, unless a folder is meant for its weights alone.
    ASSAY_ACTIVATIONS_AUTO = 0,
    ASSAY_ACTIVATIONS_F8_E4M3 = 1, // in passes of more than 8 rows, and in all that are invariant
    ASSAY_ACTIVATIONS_FLOAT = 2,   // as other matrices are
} assay_activations;

typedef struct assay_model_options {
    uint32_t size;       // sizeof(assay_model_options)
    assay_type quantize; // for matrices that are not quantized yet; 0: off

    // Optional: told what share of the weights is loaded, up to 1. The calls come one at a time,
    // but from any of the threads that load.
    void (*progress)(double share, void *user);
    void *user;

    assay_activations activations;
} assay_model_options;

#define ASSAY_MODEL(...) (&(assay_model_options){.size = sizeof(assay_model_options), __VA_ARGS__})

// `path` is a GGUF file or a Hugging Face folder, which is not needed once this returns. The model
// keeps the device alive. `options` may be NULL. Returns NULL on failure.
ASSAY_API assay_model *assay_model_open(assay_device *device, const char *path,
                                        const assay_model_options *options, assay_error *error);
ASSAY_API void assay_model_close(assay_model *model);

// How a model's makers mean it to be sampled, as in assay_generation. Zero is greedy.
typedef struct assay_sampling {
    float temperature;
    int64_t top_k;
    float top_p, min_p;
    float repetition_penalty, presence_penalty, frequency_penalty;
} assay_sampling;

// The library owns this struct.
typedef struct assay_model_info {
    const char *architecture; // such as "llama", "qwen3" or "gemma3"
    int64_t layers, dim, vocab;
    int64_t context; // that it was trained for
    int64_t parameters, weight_bytes;
    char types[80];          // of its matrices, by falling share of the bytes: "q4_k+q6_k"
    assay_sampling sampling; // from generation_config.json, or from GGUF's keys
} assay_model_info;

// Valid until the model is closed.
ASSAY_API const assay_model_info *assay_model_describe(const assay_model *model);

// ---- Sequences ----

typedef struct assay_sequence assay_sequence;

// The type of a sequence's KV cache.
typedef enum assay_cache {
    // f16, until a key or a value is too large for that. The sequence then computes its text again
    // with f32, or with bf16 if there is no room, and keeps that type.
    ASSAY_CACHE_AUTO = 0,
    ASSAY_CACHE_F16 = 1, // what is too large is an error
    ASSAY_CACHE_BF16 = 2,
    ASSAY_CACHE_F32 = 3,
    ASSAY_CACHE_F8_E4M3 = 4, // only in an engine; what is too large is an error
} assay_cache;

typedef struct assay_sequence_options {
    uint32_t size;   // sizeof(assay_sequence_options)
    int64_t context; // the most tokens that it can hold; 0: the model's
    int64_t chunk;   // the most that are computed at once; 0: 512
    bool exact_math; // rather than ASSAY_MATH_FAST
    bool f32_cache;  // the same as ASSAY_CACHE_F32
    bool invariant;  // logits have the same bits in chunks of any size, not only of 1 to 8 tokens
    assay_cache cache;
} assay_sequence_options;

#define ASSAY_SEQUENCE(...)                                                                        \
    (&(assay_sequence_options){.size = sizeof(assay_sequence_options), __VA_ARGS__})

// An empty sequence. `options` may be NULL. Returns NULL on failure.
//
// Its cache takes memory as the text grows. A call for which there is none fails with
// ASSAY_ERROR_MEMORY, and the sequence keeps the text that it had.
ASSAY_API assay_sequence *assay_sequence_new(const assay_model *model,
                                             const assay_sequence_options *options,
                                             assay_error *error);
ASSAY_API void assay_sequence_free(assay_sequence *sequence);

// Appends tokens, and writes the logits that follow each of the last `logit_rows` of them:
// [logit_rows, vocab]. With no rows, `logits` may be NULL. A logit that is not finite is an error.
// After a failure, some of the tokens may have been appended: rewind before going on.
ASSAY_API assay_status assay_sequence_feed(assay_sequence *sequence, const int32_t *tokens,
                                           size_t count, float *logits, size_t logit_rows,
                                           assay_error *error);

// Forgets all but the first `length` tokens, and returns how many it kept. That is 0 if a sliding
// window has moved too far to go back. A model with recurrent layers goes back to the latest of a
// few states that it has saved, so feed it the rest again.
ASSAY_API size_t assay_sequence_rewind(assay_sequence *sequence, size_t length);

// ---- Generation ----

// Return false to stop. `text` is as assay_decoder_add gives it, and empty without a tokenizer.
// What may be the start of a stop string waits. `token` is -1 in a last call, if the text ended
// while that or part of a character was waiting.
typedef bool assay_token_visitor(int32_t token, const char *text, size_t bytes, void *user);

typedef struct assay_generation {
    uint32_t size;         // sizeof(assay_generation)
    const int32_t *prompt; // the whole text: what the sequence holds of it is not computed again
    size_t prompt_count;
    const assay_tokenizer *tokenizer; // may be NULL, and then no token ends the text
    assay_token_visitor *visit;
    void *user;
    bool continues;      // the text goes on from the prompt's: see assay_decoder_new
    int64_t most_tokens; // 0: no limit but the context

    // As in assay_sample. A draw depends on the seed and the position, and on no earlier draw.
    float temperature; // 0: greedy
    int64_t top_k;     // 0: off
    float top_p;       // 0: off
    uint64_t seed;

    bool speculate; // drafts tokens from the text so far and verifies 8 at once; same result

    float min_p; // as in assay_sample; 0: off

    // As in assay_penalize, and also for a greedy text. The first is on all tokens of the text, and
    // the others on those that this call has drawn.
    float repetition_penalty, presence_penalty, frequency_penalty; // 0: off

    const char *const *stops; // the text ends before the first of these; they need the tokenizer
    size_t stop_count;

    // May be NULL. It is asked between the chunks of a long prompt, and stops as `visit` does.
    bool (*keeps_reading)(void *user);
} assay_generation;

#define ASSAY_GENERATION(...) (&(assay_generation){.size = sizeof(assay_generation), __VA_ARGS__})

typedef enum assay_stop {
    ASSAY_STOP_END = 0,     // the model ended its text, with a token that is not visited or counted
    ASSAY_STOP_COUNT = 1,   // `most_tokens`
    ASSAY_STOP_CONTEXT = 2, // the sequence is full
    ASSAY_STOP_VISITOR = 3,
    ASSAY_STOP_STRING = 4,
} assay_stop;

// The library owns this struct.
typedef struct assay_generation_report {
    assay_stop stop;
    int64_t prefilled, generated; // tokens of the prompt that were computed, and new ones
    int64_t drafted, accepted;    // by `speculate`
    int64_t decoded;              // the tokens that `decode_us` drew: prefill draws the first
    double prefill_us, decode_us; // on the host's clock; a first call also compiles
} assay_generation_report;

// The report is valid until the sequence's next call. Returns NULL on failure.
ASSAY_API const assay_generation_report *
assay_generate(assay_sequence *sequence, const assay_generation *generation, assay_error *error);

// ---- Perplexity ----

// Sums over the tokens scored so far. Zero is an empty one.
typedef struct assay_perplexity {
    int64_t count;
    double sum, sum_of_squares; // of −ln(probability)
    double value, standard_error;
} assay_perplexity;

// Scores one chunk of a text as llama.cpp does: from an empty sequence, with `begin_token` in place
// of the first unless it is -1, and only the tokens that follow more than half of the chunk.
ASSAY_API assay_status assay_perplexity_add(assay_perplexity *perplexity, assay_sequence *sequence,
                                            const int32_t *tokens, size_t count,
                                            int32_t begin_token, assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
