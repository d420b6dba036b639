// assay serve
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/c_locale.h"
#include "model/text/unicode.h"
#include "models/models.h"
#include "models/transcript.h"
#include "models/waiting.h"
#include "runtime/compile_helper.h"
#include "serve/server.h"
#include "sessions.h"

enum { USUAL_PORT = 8000 };

typedef struct serving {
    model_run run;
    assay_engine_options engine_options;
    assay_engine *engine;
    text key, name;
    char *variables;
} serving;

// ---- Signals ----

static atomic_bool is_stopping;

// Only Ctrl-C's second signal ends it at once: `timeout` sends SIGTERM twice.
static void ask_to_stop(int number) {
    static const char notice[] = "assay: stopping once the running answers have ended\n";
    if (!atomic_exchange(&is_stopping, true))
        (void)!write(STDERR_FILENO, notice, sizeof notice - 1);
    else if (number == SIGINT)
        _exit(128 + SIGINT);
}

static void catch_signals(void) {
    const struct sigaction action = {.sa_handler = ask_to_stop, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    signal(SIGPIPE, SIG_IGN); // the log's reader may go away
}

// ---- Options ----

static assay_status check_usage(const options *options, assay_error *error) {
    int most_subjects = options->model ? 0 : 1;
    if (options->subjects.count > most_subjects)
        return REFUSE(error, "serve takes one model, so it cannot take '%s'",
                      options->subjects.words[most_subjects]);
    if (options->subjects.count < most_subjects)
        return REFUSE(error,
                      "serve needs a model: a GGUF file, a Hugging Face folder, or owner/name");
    for (int i = 0; i < options->ignored_fields.count; i++)
        TRY(request_check_ignorable(options->ignored_fields.words[i], error));
    if (options->api_key && options->api_key_file)
        return REFUSE(error, "--api-key cannot go with --api-key-file");
    return ASSAY_OK;
}

// Leaves `*result` as it is if there is no key. One that is empty is a mistake, and not none.
static assay_status read_key(const options *options, text *key, const char **result,
                             assay_error *error) {
    const char *typed = options->api_key ? options->api_key : getenv("ASSAY_API_KEY");
    if (options->api_key_file)
        TRY(run_read_file(options->api_key_file, key, error));
    else if (typed)
        text_add(key, "%s", typed);
    else
        return ASSAY_OK;
    if (key->failed)
        return FAIL_NO_MEMORY(error);
    while (key->length > 0 && c_isspace(key->data[key->length - 1]))
        key->data[--key->length] = '\0';
    for (*result = text_string(key); c_isspace(**result);)
        ++*result;
    return ASSAY_OK;
}

static assay_status read_server_options(serving *self, server_options *result, assay_error *error) {
    const options *options = self->run.options;
    uint64_t port = USUAL_PORT, connections = USUAL_CONNECTIONS, queue = USUAL_QUEUE;
    TRY(options_read_count("--port", options->port, 0, UINT16_MAX, &port, error));
    TRY(options_read_count("--connections", options->connections, 1, 1 << 16, &connections, error));
    TRY(options_read_count("--queue", options->queue, 1, 1 << 20, &queue, error));
    *result = (server_options){.host = options->host ? options->host : "127.0.0.1",
                               .port = (int)port,
                               .access = {.hosts = options->allowed_hosts.words,
                                          .host_count = options->allowed_hosts.count,
                                          .origins = options->allowed_origins.words,
                                          .origin_count = options->allowed_origins.count},
                               .connection_limit = (int)connections,
                               .queue_limit = (int)queue,
                               .logs_requests = options->log_requests,
                               .is_stopping = &is_stopping};
    return read_key(options, &self->key, &result->access.api_key, error);
}

static assay_status read_engine_options(serving *self, assay_error *error) {
    const options *options = self->run.options;
    TRY(model_setup_read(options, false, &self->run.setup, error));
    uint64_t sequences = 0, cache_tokens = 0;
    TRY(options_read_count("--sequences", options->sequences, 1, 4096, &sequences, error));
    TRY(options_read_count("--cache-tokens", options->cache_tokens, 1, INT32_MAX, &cache_tokens,
                           error));
    self->engine_options = model_setup_engine(&self->run.setup);
    if (cache_tokens && self->engine_options.context > (int64_t)cache_tokens)
        return REFUSE(error, "--context %s does not fit in --cache-tokens %s", options->context,
                      options->cache_tokens);
    self->engine_options.sequences = (int64_t)sequences;
    self->engine_options.cache_tokens = (int64_t)cache_tokens;
    self->engine_options.no_prefix_reuse = options->no_prefix_reuse;
    return ASSAY_OK;
}

// ---- The model ----

// A link keeps its own name, since in Hugging Face's cache it leads to a hash.
static const char *last_part(const char *path, const char *resolved) {
    const char *slash = strrchr(path, '/'), *last = slash ? slash + 1 : path;
    return last[strspn(last, ".")] ? last : strrchr(resolved, '/') + 1;
}

// Clients are told no more of a path than its last part.
static assay_status name_model(serving *self, assay_error *error) {
    const options *options = self->run.options;
    const char *name = options->model ? options->model : options->subjects.words[0];
    char whole[PATH_MAX];
    if (options->model_name)
        name = options->model_name;
    else if (realpath(name, whole))
        name = last_part(name, whole);
    utf8_add_repaired(&self->name, span_of(name));
    for (size_t i = 0; i < self->name.length; i++)
        if ((uint8_t)self->name.data[i] < ' ')
            self->name.data[i] = ' ';
    return self->name.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

static assay_status read_variables(serving *self, assay_error *error) {
    transcript empty = {0};
    assay_status status = transcript_open(self->run.options, &empty, error);
    if (status == ASSAY_OK)
        status = transcript_read_think(&empty, self->run.options, self->run.tokenizer, error);
    if (status == ASSAY_OK && !(self->variables = json_dumps(empty.variables, JSON_COMPACT)))
        status = FAIL_NO_MEMORY(error);
    transcript_free(&empty);
    return status;
}

static assay_status open_tokenizer(serving *self, assay_error *error) {
    assay_status status = run_open_tokenizer(&self->run, error);
    if (status == ASSAY_OK)
        return read_variables(self, error);
    if (status != ASSAY_ERROR_NO_TOKENIZER || run_option_for_turns(self->run.options))
        return status;
    fprintf(stderr, "assay: note: the model has no tokenizer, so it takes and gives token ids\n");
    return ASSAY_OK;
}

static assay_status start_engine(serving *self, assay_error *error) {
    TRY(run_load_model(&self->run, error));
    self->engine_options.tokenizer = self->run.tokenizer;
    self->engine = assay_engine_new(self->run.model, &self->engine_options, error);
    if (!self->engine)
        return error->status;
    int64_t context = assay_engine_describe(self->engine)->context;
    if (context < self->engine_options.context)
        fprintf(stderr,
                "assay: warning: the cache that fits in memory holds a context of only %" PRId64
                " tokens, not --context %s; --cache-tokens sets its size\n",
                context, self->run.options->context);
    bool is_cpu = assay_device_describe(self->run.device)->is_cpu;
    if (!is_cpu && !isatty(STDERR_FILENO)) // a terminal is shown the seconds
        fprintf(stderr, "assay: preparing kernels; the first start may take a minute or more\n");
    waiting compiling;
    waiting_begin(&compiling, "Preparing kernels");
    assay_status status = assay_engine_warm_up(self->engine, error);
    waiting_end(&compiling);
    return status;
}

static void announce(const serving *self, const http_server *server) {
    const assay_engine_info *engine = assay_engine_describe(self->engine);
    fprintf(stderr,
            "assay: %s on %s: a context of %" PRId64 " tokens; %" PRId64
            " sequences share a cache of %" PRId64 " (%s of %s)\n",
            server->model.name, assay_device_describe(self->run.device)->id, engine->context,
            engine->sequences, engine->pages * engine->page_tokens,
            bytes_in_words((double)engine->cache_bytes).string,
            assay_type_name(engine->cache_type));
    fprintf(stderr, "assay: listening at http://%s/v1, %s\n",
            listener_name(&server->listener).string,
            server->options.access.api_key ? "with an API key" : "for this machine only");
}

static assay_status serve_model(serving *self, http_server *server, assay_error *error) {
    model_run *run = &self->run;
    TRY(run_find_model(run, error));
    TRY(name_model(self, error));
    TRY(open_tokenizer(self, error));
    TRY(start_engine(self, error));
    const served_model model = {.name = text_string(&self->name),
                                .vocab = assay_model_describe(run->model)->vocab,
                                .context = assay_engine_describe(self->engine)->context,
                                .tokenizer = run->tokenizer,
                                .template = template_features_of(run->tokenizer),
                                .sampling = run->own_sampling,
                                .variables = self->variables,
                                .ignored_fields = run->options->ignored_fields.words,
                                .ignored_count = run->options->ignored_fields.count,
                                .takes_control_tokens = run->options->control_tokens};
    catch_signals();
    TRY(server_start(server, &model, self->engine, error));
    announce(self, server);
    return server_run(server, error);
}

static assay_status serve(serving *self, assay_error *error) {
    TRY(check_usage(self->run.options, error));
    TRY(read_engine_options(self, error));
    server_options wanted;
    TRY(read_server_options(self, &wanted, error));
    http_server server;
    assay_status status = server_open(&wanted, &server, error);
    if (status == ASSAY_OK)
        status = serve_model(self, &server, error);
    server_close(&server);
    return status;
}

assay_status command_serve(const options *options, bool *any_failed, assay_error *error) {
    *any_failed = false;
    compile_helper_allow(this_program(options->command_line[0]));
    serving self = {.run.options = options};
    assay_status status = serve(&self, error);
    assay_engine_free(self.engine);
    run_free(&self.run);
    text_free(&self.key);
    text_free(&self.name);
    free(self.variables);
    return status;
}
