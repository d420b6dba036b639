// A model's reply, taken apart as its tokens come: reasoning, the answer, and calls of tools. Link
// libassay_model.
//
// A reply belongs to one thread at a time, and keeps its tokenizer alive.
#ifndef ASSAY_REPLY_H
#define ASSAY_REPLY_H

#include <assay/tokenizer.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct assay_reply assay_reply;

typedef enum assay_part_kind {
    ASSAY_PART_ANSWER = 0,
    ASSAY_PART_REASONING = 1,
    ASSAY_PART_CALL = 2,      // begins a call of a tool, and is its whole name
    ASSAY_PART_ARGUMENTS = 3, // some or all of the latest call's JSON object
    ASSAY_PART_STOP = 4,      // the answer met a stop string; it has no text, and nothing follows
} assay_part_kind;

// `text` is valid UTF-8 that lasts until this returns. It is empty only for ASSAY_PART_STOP.
typedef void assay_part_visitor(assay_part_kind kind, const char *text, size_t bytes, void *user);

// The reply copies what it needs of this.
typedef struct assay_reply_options {
    uint32_t size; // sizeof(assay_reply_options)
    assay_part_visitor *visit;
    void *user;

    const int32_t *prompt; // which may have begun the reasoning; may be NULL
    size_t prompt_count;
    const char *tools; // as in assay_chat; with NULL, no text is a call

    const char *const *stops; // the answer ends before the first of these; none may be empty
    size_t stop_count;
    bool is_plain; // all is answer, and goes on from the prompt's text: see assay_decoder_new
} assay_reply_options;

#define ASSAY_REPLY(...) (&(assay_reply_options){.size = sizeof(assay_reply_options), __VA_ARGS__})

// Returns NULL on failure.
ASSAY_API assay_reply *assay_reply_new(const assay_tokenizer *tokenizer,
                                       const assay_reply_options *options, assay_error *error);
ASSAY_API void assay_reply_free(assay_reply *reply);

// Visits the parts that `token` settles. Text whose kind is not known yet waits for a later call.
ASSAY_API assay_status assay_reply_add(assay_reply *reply, int32_t token, assay_error *error);

// Visits what was waiting. `is_whole` says that the model itself ended its text.
ASSAY_API assay_status assay_reply_finish(assay_reply *reply, bool is_whole, assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
