// Tokens to text, as they come. The buffers fit the longest token, so no call but the first fails.
#include <stdlib.h>

#include "model/text/tokenizer.h"

enum { MOST_WAITING = 3 }; // bytes of a character that is not complete

struct assay_decoder {
    assay_tokenizer *tokenizer; // which it keeps alive
    bool continues, drops_space;
    char *bytes; // what waited, then what the token adds
    size_t byte_count;
    char *output;
    char memory[];
};

assay_decoder *assay_decoder_new(const assay_tokenizer *tokenizer, bool continues) {
    if (!tokenizer)
        return NULL;
    size_t most_bytes = MOST_WAITING + tokenizer->model.vocabulary.longest_bytes;
    size_t most_output = most_bytes * strlen(REPLACEMENT_CHARACTER) + 1;
    assay_decoder *self = malloc(sizeof *self + most_bytes + most_output);
    if (!self)
        return NULL;
    *self = (assay_decoder){tokenizer_retain(tokenizer), continues,
                            tokenizer->drops_first_space && !continues, .bytes = self->memory,
                            .output = self->memory + most_bytes};
    return self;
}

void assay_decoder_free(assay_decoder *decoder) {
    if (decoder)
        assay_tokenizer_close(decoder->tokenizer);
    free(decoder);
}

static void add_byte(assay_decoder *self, int byte) {
    if (!self->drops_space || byte != ' ')
        self->bytes[self->byte_count++] = (char)byte;
    self->drops_space = false;
}

static void add_token(assay_decoder *self, token_kind kind, span spelling) {
    if (kind == TOKEN_BYTE)
        add_byte(self, bpe_byte_of(spelling));
    if (kind != TOKEN_NORMAL && kind != TOKEN_ADDED)
        return;
    bool spells_bytes = self->tokenizer->spells_bytes;
    while (spelling.length > 0) {
        character next = utf8_first(spelling);
        int byte = spells_bytes && kind == TOKEN_NORMAL ? byte_of_spelling(next.code) : -1;
        if (!spells_bytes && span_starts_with(spelling, span_of(SPACE_MARK)))
            byte = ' ';
        if (byte >= 0)
            add_byte(self, byte);
        for (size_t i = 0; byte < 0 && i < next.length; i++)
            add_byte(self, (uint8_t)spelling.data[i]);
        spelling = span_from(spelling, next.length);
    }
}

static const char *take_text(assay_decoder *self, bool is_last, size_t *bytes) {
    span left = {self->bytes, self->byte_count};
    size_t length = 0;
    while (left.length > 0) {
        character next = utf8_first(left);
        if (next.code == UTF8_INCOMPLETE && !is_last)
            break;
        span part = next.code < 0 ? span_of(REPLACEMENT_CHARACTER) : (span){left.data, next.length};
        memcpy(self->output + length, part.data, part.length);
        length += part.length;
        left = span_from(left, next.length);
    }
    memmove(self->bytes, left.data, left.length);
    self->byte_count = left.length;
    self->output[length] = '\0';
    if (bytes)
        *bytes = length;
    return self->output;
}

// For the NULL that assay_decoder_new may return.
static const char *no_text(size_t *bytes) {
    if (bytes)
        *bytes = 0;
    return "";
}

const char *assay_decoder_add(assay_decoder *decoder, int32_t token, size_t *bytes) {
    if (!decoder)
        return no_text(bytes);
    const vocabulary *tokens = &decoder->tokenizer->model.vocabulary;
    if (token >= 0 && token < tokens->count)
        add_token(decoder, tokens->tokens[token].kind, vocabulary_spelling(tokens, token));
    return take_text(decoder, false, bytes);
}

const char *assay_decoder_finish(assay_decoder *decoder, size_t *bytes) {
    if (!decoder)
        return no_text(bytes);
    decoder->drops_space = decoder->tokenizer->drops_first_space && !decoder->continues;
    return take_text(decoder, true, bytes);
}

const char *assay_decoder_spell(assay_decoder *decoder, int32_t token, size_t *bytes) {
    if (!decoder || token < 0 || token >= decoder->tokenizer->model.vocabulary.count)
        return no_text(bytes);
    const vocabulary *tokens = &decoder->tokenizer->model.vocabulary;
    token_kind kind = tokens->tokens[token].kind;
    assay_decoder alone = {.tokenizer = decoder->tokenizer, .bytes = decoder->output};
    add_token(&alone, kind == TOKEN_CONTROL ? TOKEN_ADDED : kind,
              vocabulary_spelling(tokens, token));
    alone.bytes[alone.byte_count] = '\0';
    if (bytes)
        *bytes = alone.byte_count;
    return alone.bytes;
}
