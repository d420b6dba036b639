#include "serve/metrics.h"

#include <inttypes.h>

#include "base/sizes.h"

static const double bounds_s[HISTOGRAM_BOUNDS] = {0.001, 0.0025, 0.005, 0.01, 0.02, 0.03, 0.05,
                                                  0.075, 0.1,    0.25,  0.5,  1,    2.5,  5,
                                                  10,    20,     40,    80,   160,  640};

void histogram_add(histogram *self, double time_us) {
    int bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && time_us > bounds_s[bucket] * 1e6)
        bucket++;
    self->counts[bucket]++;
    self->sum_us += (int64_t)time_us;
}

static void write_heading(const char *name, const char *type, const char *help, text *out) {
    text_add(out, "# HELP assay_%s %s\n# TYPE assay_%s %s\n", name, help, name, type);
}

static void write_histogram(const histogram *self, const char *name, const char *help, text *out) {
    write_heading(name, "histogram", help, out);
    int64_t count = 0;
    for (int i = 0; i < HISTOGRAM_BOUNDS; i++) {
        count += self->counts[i];
        text_add(out, "assay_%s_bucket{le=\"%g\"} %" PRId64 "\n", name, bounds_s[i], count);
    }
    count += self->counts[HISTOGRAM_BOUNDS];
    text_add(out, "assay_%s_bucket{le=\"+Inf\"} %" PRId64 "\n", name, count);
    text_add(out, "assay_%s_sum %.6f\n", name, (double)self->sum_us * 1e-6);
    text_add(out, "assay_%s_count %" PRId64 "\n", name, count);
}

static void write_info(const char *model_name, text *out) {
    write_heading("info", "gauge", "The model that is served, and the version of Assay.", out);
    text_add(out, "assay_info{model=\"");
    for (const char *c = model_name; *c; c++) // which has no control character
        text_add(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    text_add(out, "\",version=\"%s\"} 1\n", assay_version());
}

static void write_responses(const server_metrics *self, text *out) {
    write_heading("http_requests_total", "counter", "Requests by status; 499: the client left.",
                  out);
    for (int path = 0; path < ROUTE_COUNT; path++) {
        for (int status = 0; status < STATUS_END; status++) {
            int64_t count = self->responses[path][status];
            if (count > 0)
                text_add(out, "assay_http_requests_total{path=\"%s\",code=\"%d\"} %" PRId64 "\n",
                         route_paths[path], status, count);
        }
    }
}

void metrics_write(const server_metrics *self, const char *model_name,
                   const assay_engine_info *engine, const assay_engine_counts *counts, text *out) {
    const struct {
        const char *name, *type, *help;
        int64_t value;
    } numbers[] = {
        {"connections", "gauge", "Open connections.", self->connections},
        {"sequences_running", "gauge", "Sequences that have pages.", counts->running},
        {"sequences_waiting", "gauge", "Sequences in the queue.", counts->waiting},
        {"sequences_finished_total", "counter", "Sequences that the engine ended.",
         counts->finished},
        {"sequences_cancelled_total", "counter", "Sequences ended by a stop or a client's leaving.",
         counts->cancelled},
        {"sequences_failed_total", "counter", "Sequences that ended in an error.", counts->failed},
        {"pages", "gauge", "Pages in the cache.", engine->pages},
        {"pages_used", "gauge", "Pages of running sequences.", counts->pages_used},
        {"pages_cached", "gauge", "Pages kept only for their prefix.", counts->pages_cached},
        {"steps_total", "counter", "Passes through the model.", counts->steps},
        {"prompt_tokens_total", "counter", "Tokens of prompts.", counts->prompt_tokens},
        {"cached_tokens_total", "counter", "Tokens of prompts that were in the cache.",
         counts->cached_tokens},
        {"generated_tokens_total", "counter", "Tokens that were drawn.", counts->generated_tokens},
        {"evictions_total", "counter", "Times that a sequence gave up its pages.",
         counts->evictions},
        {"recomputed_tokens_total", "counter", "Tokens computed again after an eviction.",
         counts->recomputed_tokens},
    };
    write_info(model_name, out);
    write_responses(self, out);
    for (int i = 0; i < COUNT_OF(numbers); i++) {
        write_heading(numbers[i].name, numbers[i].type, numbers[i].help, out);
        text_add(out, "assay_%s %" PRId64 "\n", numbers[i].name, numbers[i].value);
    }
    write_histogram(&self->first_token, "time_to_first_token_seconds",
                    "From a request's headers to a sequence's first token.", out);
    write_histogram(&self->between_tokens, "time_between_tokens_seconds",
                    "From one of a sequence's tokens to the next.", out);
    write_histogram(&self->duration, "request_duration_seconds",
                    "From a request's headers to the end of a whole answer.", out);
}
