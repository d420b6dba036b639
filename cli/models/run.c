// assay run
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hub/hub.h"
#include "model/load/source.h"
#include "model/text/unicode.h"
#include "models.h"
#include "prompt.h"
#include "runtime/backend.h"
#include "runtime/compile_helper.h"
#include "sessions.h"
#include "waiting.h"

// ---- Options ----

const char *run_option_for_turns(const options *options) {
    return options->chat            ? "--chat"
           : options->system        ? "--system"
           : options->think         ? "--think"
           : options->chat_template ? "--chat-template"
           : options->variables     ? "--variables"
           : options->messages      ? "--messages"
           : options->tools         ? "--tools"
                                    : NULL;
}

static assay_status check_usage(const options *options, assay_error *error) {
    int most_subjects = options->model ? 0 : 1;
    if (options->subjects.count > most_subjects)
        return REFUSE(error, "run takes one model; to give '%s' as the prompt, use -p",
                      options->subjects.words[most_subjects]);
    if (options->subjects.count < most_subjects)
        return REFUSE(error,
                      "run needs a model: a GGUF file, a Hugging Face folder, or owner/name");
    if (options->raw && run_option_for_turns(options))
        return REFUSE(error, "--raw has no turns, so it cannot go with %s",
                      run_option_for_turns(options));
    if (options->control_tokens && !options->raw)
        return REFUSE(error, "--control-tokens goes with --raw; in a chat, only the template's "
                             "text becomes control tokens");
    bool shapes_answer = options->chat || options->most_tokens || options->temperature ||
                         options->top_k || options->top_p || options->min_p ||
                         options->repeat_penalty || options->presence_penalty ||
                         options->frequency_penalty || options->speculate || options->stops.count;
    if (shapes_answer && (options->perplexity || options->logits))
        return REFUSE(error, "%s writes no text, so it takes no --chat, -n or sampling",
                      options->logits ? "--logits" : "--perplexity");
    if (options->perplexity && (options->prompt || options->prompt_file ||
                                run_option_for_turns(options) || options->logits))
        return REFUSE(error, "--perplexity scores its own file, and takes no prompt or --logits");
    return ASSAY_OK;
}

// ---- For the other parts ----

static int first_line_not_in_utf8(span rest) {
    for (int line = 1;; line++) {
        const char *end = memchr(rest.data, '\n', rest.length);
        if (!end || !utf8_is_valid(span_between(rest, 0, (size_t)(end - rest.data))))
            return line;
        rest = span_from(rest, (size_t)(end - rest.data) + 1);
    }
}

static assay_status check_encoding(const char *name, bool is_strict, text *contents,
                                   assay_error *error) {
    span rest = span_of_text(contents);
    if (memchr(rest.data, 0, rest.length))
        return FAIL(error, ASSAY_ERROR_FILE,
                    "%s is not text in UTF-8: it has a zero byte, as UTF-16 does", name);
    rest = span_from(rest, byte_order_mark_bytes(rest.data, rest.length));
    bool is_valid = utf8_is_valid(rest);
    if (!is_valid && is_strict)
        return FAIL(error, ASSAY_ERROR_FILE, "%s: line %d: it is not valid UTF-8", name,
                    first_line_not_in_utf8(rest));
    if (!is_valid)
        fprintf(stderr, "assay: warning: %s has bytes that are not UTF-8; they count as U+FFFD\n",
                name);
    memmove(contents->data, rest.data, rest.length);
    contents->data[contents->length = rest.length] = 0;
    return ASSAY_OK;
}

static void drop_last_line_end(text *contents) {
    span rest = span_of_text(contents);
    if (rest.length > 0 && rest.data[rest.length - 1] == '\n') {
        contents->length -= rest.length > 1 && rest.data[rest.length - 2] == '\r' ? 2 : 1;
        contents->data[contents->length] = 0;
    }
}

assay_status run_tidy_text(const char *name, text *contents, assay_error *error) {
    drop_last_line_end(contents);
    return check_encoding(name, false, contents, error);
}

static assay_status read_file(const char *path, bool is_strict, text *contents,
                              assay_error *error) {
    bool is_standard = strcmp(path, "-") == 0;
    const char *name = is_standard ? "standard input" : path;
    FILE *file = is_standard ? stdin : fopen(path, "r");
    if (!file)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot open %s: %s", path, strerror(errno));
    // With a zero byte as the delimiter, a text is one line.
    ssize_t length = getdelim(&contents->data, &contents->capacity, 0, file);
    int cause = length < 0 && !feof(file) ? errno : 0;
    if (!is_standard)
        fclose(file);
    if (cause)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot read %s: %s", name, strerror(cause));
    if (length > 0) {
        contents->length = (size_t)length;
        TRY(is_strict ? check_encoding(name, true, contents, error)
                      : run_tidy_text(name, contents, error));
    }
    return contents->length ? ASSAY_OK : FAIL(error, ASSAY_ERROR_FILE, "%s is empty", name);
}

assay_status run_read_text(const char *path, text *contents, assay_error *error) {
    return read_file(path, false, contents, error);
}

assay_status run_read_file(const char *path, text *contents, assay_error *error) {
    return read_file(path, true, contents, error);
}

assay_status run_load_model(model_run *self, assay_error *error) {
    const options *options = self->options;
    TRY(options_open_device(options, options->device, true, &self->device, error));
    device_news(self->device, &self->warning_length);
    waiting loading;
    assay_model_options watched = self->setup.model;
    watched.progress = waiting_advance;
    watched.user = &loading;
    waiting_begin(&loading, "Loading the model");
    self->model = assay_model_open(self->device, self->path, &watched, error);
    waiting_end(&loading);
    return self->model ? ASSAY_OK : error->status;
}

assay_status run_load(model_run *self, assay_error *error) {
    TRY(run_load_model(self, error));
    self->sequence = assay_sequence_new(self->model, &self->setup.sequence, error);
    return self->sequence ? ASSAY_OK : error->status;
}

assay_status run_find_model(model_run *self, assay_error *error) {
    const options *options = self->options;
    TRY(hub_locate(options->model ? options->model : options->subjects.words[0], self->path,
                   error));
    model_source source;
    assay_status status = source_open(self->path, &source, error);
    self->trained_context = source.config.context;
    self->own_sampling = source.sampling;
    source_close(&source);
    TRY(status);
    if (self->setup.sequence.context > self->trained_context)
        return REFUSE(error, "--context %s is not within the model's %" PRId64, options->context,
                      self->trained_context);
    return ASSAY_OK;
}

assay_status run_open_tokenizer(model_run *self, assay_error *error) {
    text source = {0};
    assay_status status =
        self->options->chat_template ? run_read_template(self->options, &source, error) : ASSAY_OK;
    if (status == ASSAY_OK) {
        self->tokenizer = assay_tokenizer_open_with_template(self->path, source.data, error);
        status = self->tokenizer ? ASSAY_OK : error->status;
    }
    text_free(&source);
    self->generation.tokenizer = self->tokenizer;
    return status;
}

void run_free(model_run *self) {
    assay_sequence_free(self->sequence);
    assay_model_close(self->model);
    const char *news = device_news(self->device, &self->warning_length);
    if (*news)
        fprintf(stderr, "assay: warning: %s\n", news);
    assay_device_close(self->device);
    text_free(&self->stops.all);
    assay_tokens_free(&self->tokens);
    assay_tokenizer_close(self->tokenizer);
}

// ---- The command ----

// The conversation sees the whole of the first prompt as that of -p.
static assay_status run_with_prompt(model_run *self, assay_error *error) {
    const options *typed = self->options;
    prompt prompt = {0};
    assay_status status = prompt_gather(typed, &prompt, error);
    if (status == ASSAY_OK) {
        options gathered = *typed;
        gathered.prompt = text_string(&prompt.text);
        self->options = &gathered;
        status = run_conversation(self, error);
        self->options = typed;
    }
    text_free(&prompt.text);
    return status == ASSAY_OK ? prompt_check_nothing_missed(&prompt, error) : status;
}

static assay_status run(model_run *self, assay_error *error) {
    const options *options = self->options;
    TRY(check_usage(options, error));
    TRY(model_setup_read(options, false, &self->setup, error));
    TRY(generation_read(options, &self->generation, error));
    TRY(generation_read_stops(options, &self->stops, &self->generation, error));
    TRY(run_find_model(self, error));
    generation_follow_model(options, &self->own_sampling, &self->generation);
    TRY(run_open_tokenizer(self, error));
    if (options->prompt || options->prompt_file)
        return run_with_prompt(self, error);
    return options->perplexity ? run_perplexity(self, error) : run_conversation(self, error);
}

assay_status command_run(const options *options, bool *any_failed, assay_error *error) {
    *any_failed = false;
    compile_helper_allow(this_program(options->command_line[0]));
    model_run self = {options};
    assay_status status = run(&self, error);
    run_free(&self);
    return status;
}
