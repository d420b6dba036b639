#include "base/sizes.h"
#include "model/text/gguf/gguf.h"

#define WORDS_WITH(numbers)                                                                        \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" numbers                          \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

#define LLAMA3 WORDS_WITH("\\p{N}{1,3}"), .keeps_whole_words = true, .begins_text = true
#define QWEN2 WORDS_WITH("\\p{N}"), .composes = true

// As Qwen2's, but a mark stays with its letter.
#define QWEN35_WORDS                                                                               \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?[\\p{L}\\p{M}]+|\\p{N}"                    \
    "| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

// Words break where lower case turns to upper.
#define CAPITALS "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define SMALLS "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_WORDS_WITH(ending, numbers)                                                          \
    "[^\\r\\n\\p{L}\\p{N}]?" CAPITALS "*" SMALLS "+" ending "|[^\\r\\n\\p{L}\\p{N}]?" CAPITALS     \
    "+" SMALLS "*" ending "|" numbers                                                              \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n/]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

static const preset presets[] = {
    {"gpt-2", GPT2_WORDS},
    {"smollm", GPT2_WORDS, .isolates_digits = true},
    {"llama-bpe", LLAMA3},
    {"llama3", LLAMA3},
    {"llama-v3", LLAMA3},
    {"qwen2", QWEN2},
    {"deepseek-r1-qwen", QWEN2},
    {"qwen35", QWEN35_WORDS, .composes = true},
    {"refact", GPT2_WORDS, .isolates_digits = true},
    {"starcoder", GPT2_WORDS, .isolates_digits = true},
    {"dbrx", WORDS_WITH("\\p{N}{1,3}")},
    {"smaug-bpe", WORDS_WITH("\\p{N}{1,3}")},
    {"tekken", CASED_WORDS_WITH("", "\\p{N}"), .keeps_whole_words = true, .begins_text = true},
    {"gpt-4o", CASED_WORDS_WITH("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "\\p{N}{1,3}")},
};

const preset *preset_at(int index) {
    return index < COUNT_OF(presets) ? &presets[index] : NULL;
}

assay_status preset_add_steps(const preset *self, step_list *steps, assay_error *error) {
    if (self->composes)
        TRY(steps_add(steps, (step){STEP_NORMAL_FORM, .composed = true}, (step_strings){0}, error));
    steps->normalizer_count = steps->count;
    if (self->isolates_digits)
        TRY(steps_add_isolate(steps, "\\p{N}", error));
    TRY(steps_add_isolate(steps, self->words, error));
    return steps_add(steps, (step){STEP_SPELL_BYTES}, (step_strings){0}, error);
}
