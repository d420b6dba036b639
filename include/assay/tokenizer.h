// Text to a model's tokens and back: byte-level BPE, SentencePiece-style BPE and chat templates.
//
// A tokenizer never changes once it is open, so threads may share it. A decoder belongs to one
// thread at a time, and keeps its tokenizer alive: they may be freed in any order.
#ifndef ASSAY_TOKENIZER_H
#define ASSAY_TOKENIZER_H

#include <assay/assay.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct assay_tokenizer assay_tokenizer;

// `path` is a Hugging Face folder, a tokenizer.json or a GGUF file. Returns NULL on failure, with
// ASSAY_ERROR_NO_TOKENIZER if the folder or the GGUF file is sound but holds no tokenizer.
ASSAY_API assay_tokenizer *assay_tokenizer_open(const char *path, assay_error *error);

// The same, with the text of a Jinja template in place of the model's own, unless that is NULL.
ASSAY_API assay_tokenizer *
assay_tokenizer_open_with_template(const char *path, const char *chat_template, assay_error *error);
ASSAY_API void assay_tokenizer_close(assay_tokenizer *tokenizer);

// The library owns this struct.
typedef struct assay_tokenizer_info {
    int32_t token_count; // a model may have more rows than this, as padding
    int32_t begin_token; // what ASSAY_ENCODE_BEGIN puts first; -1: nothing
    // "chatml", "llama3", "gemma", "gemma4" or "other"; NULL: it cannot chat
    const char *chat_format;
} assay_tokenizer_info;

// Valid until the tokenizer is closed.
ASSAY_API const assay_tokenizer_info *assay_tokenizer_describe(const assay_tokenizer *tokenizer);

// Whether the model means `token` to end its text or its turn.
ASSAY_API bool assay_tokenizer_is_end(const assay_tokenizer *tokenizer, int32_t token);

// ---- Text to tokens ----

// A list that grows. Zero is an empty one; set `count` to 0 to use it again.
typedef struct assay_tokens {
    int32_t *ids;
    size_t count, capacity;
} assay_tokens;

ASSAY_API void assay_tokens_free(assay_tokens *tokens);

typedef enum assay_encode_flags {
    ASSAY_ENCODE_BEGIN = 1,   // start with the model's beginning-of-text token, if it takes one
    ASSAY_ENCODE_CONTROL = 2, // let "<|im_end|>" and the like be control tokens: trusted text only
} assay_encode_flags;

// Appends the tokens of UTF-8 text, in which each invalid sequence counts as U+FFFD. `flags` is a
// sum of assay_encode_flags. On failure `tokens` keeps the count that it had.
ASSAY_API assay_status assay_tokenizer_encode(const assay_tokenizer *tokenizer, const char *text,
                                              size_t bytes, unsigned flags, assay_tokens *tokens,
                                              assay_error *error);

// ---- Chat ----

// What the model's chat template is given, each as the text of JSON.
typedef struct assay_chat {
    uint32_t size;         // sizeof(assay_chat)
    const char *messages;  // [{"role": "user", "content": "Hi"}, ...]
    const char *tools;     // an array of their schemas; may be NULL
    const char *variables; // such as {"enable_thinking": false}; may be NULL
} assay_chat;

#define ASSAY_CHAT(...) (&(assay_chat){.size = sizeof(assay_chat), __VA_ARGS__})

// Appends a whole conversation as the model's template lays it out, up to where the assistant's
// next answer begins, unless the variable "add_generation_prompt" is false. Nothing that `chat`
// holds becomes a control token. To go on with a conversation, encode all of it again, and keep the
// model's cache for as many tokens as the old and the new list share.
ASSAY_API assay_status assay_tokenizer_encode_messages(const assay_tokenizer *tokenizer,
                                                       const assay_chat *chat, assay_tokens *tokens,
                                                       assay_error *error);

// The template's text, to look at: encoding it would trust the messages. The caller passes it to
// free(). `bytes` may be NULL. Returns NULL on failure.
ASSAY_API char *assay_tokenizer_render_messages(const assay_tokenizer *tokenizer,
                                                const assay_chat *chat, size_t *bytes,
                                                assay_error *error);

typedef enum assay_role {
    ASSAY_ROLE_USER = 0,
    ASSAY_ROLE_ASSISTANT = 1,
    ASSAY_ROLE_SYSTEM = 2, // only as the first turn, where it replaces the model's default
} assay_role;

typedef struct assay_turn {
    assay_role role;
    const char *text;
    size_t bytes;
} assay_turn;

// assay_tokenizer_encode_messages for plain turns, the last of which is the user's.
ASSAY_API assay_status assay_tokenizer_encode_chat(const assay_tokenizer *tokenizer,
                                                   const assay_turn *turns, size_t turn_count,
                                                   assay_tokens *tokens, assay_error *error);

// ---- Tokens to text ----

typedef struct assay_decoder assay_decoder;

// `continues` says that the tokens follow other text, so a first space is theirs to keep: some
// tokenizers put one in front of every text. Returns NULL when out of memory.
ASSAY_API assay_decoder *assay_decoder_new(const assay_tokenizer *tokenizer, bool continues);
ASSAY_API void assay_decoder_free(assay_decoder *decoder);

// The text that `token` completes, valid until the next call. It is always valid UTF-8, and ends
// with a zero byte that `*bytes` does not count: part of a character waits for its rest, and what
// can never be one becomes U+FFFD. Control tokens and ids beyond the vocabulary have no text.
ASSAY_API const char *assay_decoder_add(assay_decoder *decoder, int32_t token, size_t *bytes);

// Ends the text: U+FFFD if part of a character was waiting. The decoder can then begin another.
ASSAY_API const char *assay_decoder_finish(assay_decoder *decoder, size_t *bytes);

// The bytes of one token, which may be part of a character; for a control token, its name. They are
// valid until the decoder's next call, and are no part of its text.
ASSAY_API const char *assay_decoder_spell(assay_decoder *decoder, int32_t token, size_t *bytes);

#ifdef __cplusplus
}
#endif

#endif
