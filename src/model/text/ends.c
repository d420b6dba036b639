// Which tokens end a text. Files often declare only one of those with which their model stops, so
// the names that llama.cpp takes for the end of a turn count too.
#include "base/sizes.h"
#include "model/text/tokenizer.h"

static bool has(const vocabulary *tokens, const char *spelling) {
    return vocabulary_find(tokens, span_of(spelling)) != NO_TOKEN;
}

static void mark(vocabulary *tokens, const char *spelling) {
    int32_t id = vocabulary_find(tokens, span_of(spelling));
    if (id != NO_TOKEN)
        tokens->tokens[id].is_usual_end = true;
}

void tokenizer_mark_usual_ends(vocabulary *tokens) {
    static const char *const names[] = {"<|endoftext|>",
                                        "<|end_of_text|>",
                                        "<eos>",
                                        "[EOS]",
                                        "<｜end▁of▁sentence｜>",
                                        "<|im_end|>",
                                        "<|ifm|im_end|>",
                                        "<|eot_id|>",
                                        "<|eom_id|>",
                                        "<|eot|>",
                                        "<EOT>",
                                        "_<EOT>",
                                        "[EOT]",
                                        "<end_of_turn>",
                                        "<turn|>",
                                        "<end_of_utterance>",
                                        "[e~[",
                                        "<|return|>",
                                        "<|call|>",
                                        "<|calls|>",
                                        "<|flush|>",
                                        "<|tool_response>"};
    for (int i = 0; i < COUNT_OF(names); i++)
        mark(tokens, names[i]);

    // In Qwen's and Gemma's vocabularies this is HTML.
    int32_t tag = vocabulary_find(tokens, span_of("</s>"));
    if (tag != NO_TOKEN && tokens->tokens[tag].kind == TOKEN_CONTROL)
        mark(tokens, "</s>");

    // In gpt-oss's vocabulary, and Solar's, this ends only one of the messages of an answer.
    bool has_messages = (has(tokens, "<|call|>") || has(tokens, "<|calls|>")) &&
                        (has(tokens, "<|return|>") || has(tokens, "<|flush|>"));
    if (!has_messages)
        mark(tokens, "<|end|>");
}

bool assay_tokenizer_is_end(const assay_tokenizer *tokenizer, int32_t token) {
    if (!tokenizer || token < 0 || token >= tokenizer->info.token_count)
        return false;
    const struct token *entry = &tokenizer->model.vocabulary.tokens[token];
    return entry->is_end || entry->is_usual_end;
}
