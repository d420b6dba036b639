// Preprocessed MSL as tokens, which are edited into C++ that keeps every line where it was.
#pragma once

#include "base/text.h"

typedef enum token_kind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_NUMBER,
    TOKEN_QUOTED,
    TOKEN_MARK
} token_kind;

typedef struct token {
    token_kind kind; // a mark is one character, but for :: and ->
    const char *start;
    int length;
    const char *file; // from its opening quote, in the source
    int line;
    int partner; // of a bracket; otherwise its own index
    int outer;   // the bracket that it is within; 0 if none
    bool is_dropped;
    text before, after;
} token;

// The first and the last token are TOKEN_END, so that one may look to either side of any other.
typedef struct tokens {
    token *at;
    int count;
    text *log; // of refusals, in the form of clang's
} tokens;

// `source` must outlast the tokens. Fails, in the log, if brackets do not match.
bool tokens_read(const char *source, text *log, tokens *self);
void tokens_free(tokens *self);

// Whether it is any of `choices`, which spaces divide.
bool token_is(const tokens *self, int index, const char *choices);
bool tokens_equal(const tokens *self, int first, int second);

// The first of `choices` in [from, to) that is in no further brackets; `to` if there is none.
int tokens_find(const tokens *self, int from, int to, const char *choices);

// The index after the > that closes the < at `index`.
int tokens_skip_angles(const tokens *self, int index);

// The first token of the statement or member that `index` is in.
int tokens_statement_start(const tokens *self, int index);

// Whether [[ starts here.
bool tokens_open_attribute(const tokens *self, int index);

void tokens_drop(tokens *self, int from, int to);
void tokens_refuse(const tokens *self, int index, const char *format, ...) PRINTF_LIKE(3);

// Adds [from, to) as it was written, on one line.
void tokens_quote(const tokens *self, int from, int to, text *out);

// Adds "FILE:LINE".
void tokens_add_place(const tokens *self, int index, text *out);

// Adds a line break, and a marker that makes the next line the token's.
void tokens_mark_line(const tokens *self, int index, text *out);

// Adds [from, to) as it has been edited, with the space before each.
void tokens_write(const tokens *self, int from, int to, text *out);
