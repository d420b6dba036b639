// Many texts at once on one model: continuous batching over a paged cache. Link libassay_model.
//
//     assay_engine_add(engine, ASSAY_REQUEST(.prompt = ids, .prompt_count = count), &id, &error);
//     while (assay_engine_is_busy(engine)) {
//         const assay_step *step = assay_engine_step(engine, &error);
//         ... step->events[0 .. step->event_count) ...
//     }
//
// An engine belongs to one thread at a time, except where a call says otherwise. It keeps its model
// and its tokenizer alive: they may be freed in any order.
#ifndef ASSAY_ENGINE_H
#define ASSAY_ENGINE_H

#include <assay/model.h>

#ifdef __cplusplus
extern "C" {
#endif

// ---- Engines ----

typedef struct assay_engine assay_engine;

typedef struct assay_engine_options {
    uint32_t size; // sizeof(assay_engine_options)

    // May be NULL. Events then have no text, and no token ends an answer.
    const assay_tokenizer *tokenizer;

    int64_t context;   // the most tokens of one request, with its answer; 0: the model's
    int64_t sequences; // the most requests that run at once; 0: what suits the device
    int64_t chunk;     // the most rows of a step, `sequences` at least; 0: what suits the device

    // The tokens that all requests share, which are allocated at once. 0: as many as they could
    // use, but within a GPU's free memory less a tenth or 2 GiB, or a quarter of the host's.
    // Recurrent layers take more, for each of `sequences`.
    int64_t cache_tokens;
    assay_cache cache; // ASSAY_CACHE_AUTO is bf16 here; the type never changes

    bool exact_math;      // rather than ASSAY_MATH_FAST
    bool invariant;       // a request's tokens and numbers have the same bits whatever else runs
    bool no_prefix_reuse; // then no request can tell, by its time or its usage, what others asked
} assay_engine_options;

#define ASSAY_ENGINE(...)                                                                          \
    (&(assay_engine_options){.size = sizeof(assay_engine_options), __VA_ARGS__})

// `options` may be NULL. Returns NULL on failure.
ASSAY_API assay_engine *assay_engine_new(const assay_model *model,
                                         const assay_engine_options *options, assay_error *error);

// Requests that have not ended are dropped, with no event.
ASSAY_API void assay_engine_free(assay_engine *engine);

// Compiles and records every size of step now. Otherwise each is made when it is first needed, and
// the requests of that step wait.
ASSAY_API assay_status assay_engine_warm_up(assay_engine *engine, assay_error *error);

// The options as they were settled. The library owns this struct.
typedef struct assay_engine_info {
    int64_t context; // less than was asked for, if the cache holds no more
    int64_t sequences, chunk;
    int64_t pages, page_tokens;
    assay_type cache_type;
    int64_t cache_bytes; // with the state of recurrent layers
} assay_engine_info;

// Valid until the engine is freed. Any thread may call this.
ASSAY_API const assay_engine_info *assay_engine_describe(const assay_engine *engine);

// ---- Requests ----

#define ASSAY_MOST_TOP_LOGPROBS 20

// The engine copies what it needs of this.
typedef struct assay_request {
    uint32_t size; // sizeof(assay_request)
    const int32_t *prompt;
    size_t prompt_count; // at least 1, and less than the context
    int64_t most_tokens; // 0: no limit but the context
    void *user;          // comes back in its events

    // As in assay_generation: a draw depends on the seed and the position, and on no other request.
    assay_sampling sampling;
    uint64_t seed;

    const char *const *stops; // the text ends before the first of these; they need the tokenizer
    size_t stop_count;
    bool ignore_eos; // a token that would end the text is one like any other
    bool continues;  // the text goes on from the prompt's: see assay_decoder_new

    bool logprobs;    // events have `logprob`
    int top_logprobs; // and so many of the likeliest tokens, up to ASSAY_MOST_TOP_LOGPROBS
} assay_request;

#define ASSAY_REQUEST(...) (&(assay_request){.size = sizeof(assay_request), __VA_ARGS__})

// Fails, with ASSAY_ERROR_ARGUMENT, if assay_engine_add would refuse the request. Any thread may
// call this.
ASSAY_API assay_status assay_engine_check(const assay_engine *engine, const assay_request *request,
                                          assay_error *error);

// Puts a request at the end of the queue. Its `id` is above 0 and never used again; that may be
// NULL. Unless it is cancelled, it has just one event with a `finish`, which is its last.
ASSAY_API assay_status assay_engine_add(assay_engine *engine, const assay_request *request,
                                        int64_t *id, assay_error *error);

// Frees the request's pages, and it has no more events. False if it had ended, or never was.
ASSAY_API bool assay_engine_cancel(assay_engine *engine, int64_t id);

// ---- Steps ----

typedef enum assay_finish {
    ASSAY_FINISH_NONE = 0,    // there is more to come
    ASSAY_FINISH_END = 1,     // the model ended its text, with a token that is not given or counted
    ASSAY_FINISH_COUNT = 2,   // `most_tokens`
    ASSAY_FINISH_CONTEXT = 3, // the context is full
    ASSAY_FINISH_STRING = 4,
    ASSAY_FINISH_ERROR = 5, // of this request alone, such as logits that are not finite
} assay_finish;

typedef struct assay_usage {
    int64_t prompt_tokens;
    int64_t cached_tokens; // those of the prompt that an earlier request had left in the cache
    int64_t generated_tokens;
} assay_usage;

// A request's next token, its end, or both. The library owns this struct.
typedef struct assay_event {
    int64_t request; // its id
    void *user;
    int32_t token; // −1: none

    // Valid UTF-8, and a zero byte that `bytes` does not count. Part of a character, and what may
    // be the start of a stop string, wait for a later event.
    const char *text;
    size_t bytes;

    // Natural logarithms of probabilities: after any penalties, and before temperature and cuts.
    float logprob;
    int top_count;
    const int32_t *top_tokens; // likeliest first
    const float *top_logprobs;

    assay_finish finish;
    int stop;            // with ASSAY_FINISH_STRING, its place in `stops`
    const char *failure; // with ASSAY_FINISH_ERROR, one line that names the cause
    assay_usage usage;   // so far
} assay_event;

// The library owns this struct.
typedef struct assay_step {
    const assay_event *events; // each request's are in order
    size_t event_count;        // may be 0, as when only part of a prompt was read
} assay_step;

// Whether any request has not ended. If none has, a step does nothing.
ASSAY_API bool assay_engine_is_busy(const assay_engine *engine);

// Starts a step on the device, waits for the one before it, and returns that one's events. So the
// device has work while the caller uses them. They are valid until the next step, whatever is added
// or cancelled. Returns NULL if the device failed or memory ran out: the engine can then only be
// freed.
ASSAY_API const assay_step *assay_engine_step(assay_engine *engine, assay_error *error);

// ---- Counts ----

typedef struct assay_engine_counts {
    int64_t running, waiting; // requests, now
    int64_t pages_used;       // by running requests
    int64_t pages_cached;     // by none, and kept for their prefix until the room is needed

    // Since the engine was made.
    int64_t steps;
    int64_t prompt_tokens, cached_tokens, generated_tokens; // sums of assay_usage
    int64_t evictions;                   // times that a request gave up its pages and waited again
    int64_t recomputed_tokens;           // because of those
    int64_t finished, cancelled, failed; // requests; each is in one of these
} assay_engine_counts;

ASSAY_API assay_engine_counts assay_engine_count(const assay_engine *engine);

#ifdef __cplusplus
}
#endif

#endif
