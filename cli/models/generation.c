// The options that say how an answer is drawn.
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/hash.h"
#include "models.h"

enum { USUAL_TOP_K = 40 }; // for a model that does not sample unless it is asked to

// Leaves `*result` as it is if the option was not given.
static assay_status read_real(const char *name, const char *value, double low, double high,
                              float *result, assay_error *error) {
    if (!value)
        return ASSAY_OK;
    char *end;
    double number = strtod(value, &end);
    if (*end || !(number >= low && number <= high))
        return REFUSE(error, "%s must be a number from %g to %g, not '%s'", name, low, high, value);
    *result = (float)number;
    return ASSAY_OK;
}

// To llama.cpp, -1 is no limit, or any seed.
static const char *unless_unlimited(const char *value) {
    return value && strcmp(value, "-1") == 0 ? NULL : value;
}

assay_status generation_read(const options *options, assay_generation *self, assay_error *error) {
    *self = *ASSAY_GENERATION(.seed = random_at((uint64_t)time(NULL), (uint64_t)getpid()) % 1000000,
                              .speculate = options->speculate);
    uint64_t most_tokens = 0, top_k = 0;
    TRY(options_read_count("-n", unless_unlimited(options->most_tokens), 1, 1 << 30, &most_tokens,
                           error));
    TRY(options_read_count("--top-k", unless_unlimited(options->top_k), 0, 1 << 24, &top_k, error));
    TRY(options_read_count("--seed", unless_unlimited(options->seed), 0, INT64_MAX, &self->seed,
                           error));
    self->most_tokens = (int64_t)most_tokens;
    self->top_k = (int64_t)top_k;
    TRY(read_real("--temperature", options->temperature, 0, 100, &self->temperature, error));
    TRY(read_real("--top-p", options->top_p, 1e-9, 1, &self->top_p, error));
    TRY(read_real("--min-p", options->min_p, 0, 1, &self->min_p, error));
    TRY(read_real("--repeat-penalty", options->repeat_penalty, 0.1, 100, &self->repetition_penalty,
                  error));
    TRY(read_real("--presence-penalty", options->presence_penalty, -100, 100,
                  &self->presence_penalty, error));
    return read_real("--frequency-penalty", options->frequency_penalty, -100, 100,
                     &self->frequency_penalty, error);
}

// Moves past one byte or one escape. The escapes are llama.cpp's; any other backslash stays.
static char take_byte(const char **typed) {
    static const char letters[] = "nrt'\"\\", meanings[] = "\n\r\t'\"\\";
    const char *at = (*typed)++;
    if (at[0] != '\\' || !at[1])
        return at[0];
    const char *letter = strchr(letters, at[1]);
    if (letter) {
        *typed = at + 2;
        return meanings[letter - letters];
    }
    if (at[1] != 'x' || !isxdigit((unsigned char)at[2]) || !isxdigit((unsigned char)at[3]))
        return at[0];
    *typed = at + 4;
    return (char)strtol((char[]){at[2], at[3], '\0'}, NULL, 16);
}

assay_status generation_read_stops(const options *options, stop_strings *stops,
                                   assay_generation *self, assay_error *error) {
    for (int i = 0; i < options->stops.count; i++) {
        for (const char *typed = options->stops.words[i]; *typed;) {
            char byte = take_byte(&typed);
            if (!byte)
                return REFUSE(error, "--stop cannot hold a zero byte");
            text_add_bytes(&stops->all, &byte, 1);
        }
        text_add_bytes(&stops->all, "", 1);
    }
    if (stops->all.failed)
        return FAIL_NO_MEMORY(error);
    const char *next = text_string(&stops->all);
    for (int i = 0; i < options->stops.count; i++) {
        stops->each[i] = next;
        next += strlen(next) + 1;
    }
    self->stops = stops->each;
    self->stop_count = (size_t)options->stops.count;
    return ASSAY_OK;
}

void generation_follow_model(const options *options, const assay_sampling *own,
                             assay_generation *self) {
    bool is_greedy = own->temperature == 0;
    if (!options->temperature)
        self->temperature = is_greedy && (options->top_k || options->top_p || options->min_p)
                                ? 1
                                : own->temperature;
    if (!options->top_k)
        self->top_k = is_greedy ? USUAL_TOP_K : own->top_k;
    if (!options->top_p)
        self->top_p = own->top_p;
    if (!options->min_p)
        self->min_p = own->min_p;
    if (!options->repeat_penalty)
        self->repetition_penalty = own->repetition_penalty;
    if (!options->presence_penalty)
        self->presence_penalty = own->presence_penalty;
    if (!options->frequency_penalty)
        self->frequency_penalty = own->frequency_penalty;
    if (self->temperature == 0)
        self->top_k = 0;
}
