#include "bench_model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "hub/hub.h"
#include "models/models.h"

enum { ROOM_FOR_AFTER = 12 }; // in the table: only the second row of an engine has `after=`

static assay_status check_usage(const options *options, assay_error *error) {
    const char *unwanted = options->subjects.count ? options->subjects.words[0]
                           : options->inputs.count ? "--input"
                           : options->peers.count  ? "--vs"
                           : options->suite        ? "--suite"
                           : options->dump         ? "--dump"
                           : options->all          ? "--all"
                           : options->hot          ? "--hot"
                           : options->once         ? "--once"
                           : options->emit         ? "--emit"
                                                   : NULL;
    return unwanted ? REFUSE(error, "--model does not take '%s'", unwanted) : ASSAY_OK;
}

assay_status bench_model_check_options(const options *options, assay_error *error) {
    if (options->model)
        return check_usage(options, error);
    if (options->quantize || options->context || options->chunk || options->invariant)
        return REFUSE(error, "--quantize, --context, --chunk and --invariant go with --model");
    return ASSAY_OK;
}

static void print_phase(const table *table, const model_phase *phase, const result *result) {
    fprintf(table->file, "\n%s: %s tokens a second, %.0f%% of the limit of %s.",
            result->subject.variant->name, figure_in_words(phase->tokens_per_s).string,
            100 * result_of_limit(result), result->limit.name);
    double sum_us = 0;
    for (int i = 0; i < phase->kernel_count; i++)
        sum_us += phase->kernels[i].time_us;
    if (sum_us == 0) {
        fprintf(table->file, " The device has no timestamps for its kernels.\n");
        return;
    }
    fprintf(table->file, " One pass, with no overlap between its ops:\n");
    for (const kernel_time *next = phase->kernels; next < phase->kernels + phase->kernel_count;
         next++)
        fprintf(table->file, "    %4d × %-17s %-28s %10.1f µs %4.0f%%\n", next->launches,
                next->step, next->variant, next->time_us, 100 * next->time_us / sum_us);
}

// It has either a sequence or an engine.
static assay_status run_phases(session *self, table *table, assay_sequence *sequence,
                               assay_engine *engine, assay_error *error) {
    double start_us = clock_us();
    model_bench *bench = self->model;
    const assay_model_info *info = &bench->info;
    TRY(limits_measure(self->runner.device, &self->runner.limits, error));
    self->runner.timer.hot =
        (uint64_t)info->weight_bytes < 2 * self->runner.device->info.cache_bytes;
    fprintf(table->file, "%s: %s, %" PRId64 " layers, %s million parameters in %s of %s.\n",
            bench->name, info->architecture, info->layers,
            figure_in_words((double)info->parameters * 1e-6).string,
            bytes_in_words((double)info->weight_bytes).string, info->types);

    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        result *next = &self->results[self->result_count++];
        assay_status status =
            engine ? engine_bench_run(bench, &self->runner, engine, phase, next, error)
                   : model_bench_run(bench, &self->runner, sequence, phase, next, error);
        self->result_count -= status != ASSAY_OK;
        if (status != ASSAY_OK)
            free(next->timing);
        TRY(status);
        if (phase == 0) {
            text settings = {0};
            case_describe(&next->test_case, &settings);
            table->widths.op = (int)strlen(next->test_case.op->name);
            table->widths.test_case = (int)settings.length + (engine ? ROOM_FOR_AFTER : 0);
            text_free(&settings);
            table_begin(table);
        }
        table_add(table, next);
    }
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        if (self->results[phase].timing)
            print_phase(table, &bench->phases[phase], &self->results[phase]);
    table_end(table, (clock_us() - start_us) * 1e-6);
    return ASSAY_OK;
}

// A model has too many options to choose among, so its replay has them all.
static void write_replay(session *self, const options *options) {
    text_add(&self->model_replay, "assay");
    for (char **word = options->command_line + 1; *word; word++)
        replay_add_word(&self->model_replay, *word);
    if (!options->seed)
        text_add(&self->model_replay, " --seed %" PRIu64, self->runner.seed);
}

assay_status bench_model(session *self, const options *options, table *table, assay_error *error) {
    self->model_path = options->model;
    write_replay(self, options);
    model_setup setup;
    TRY(model_setup_read(options, true, &setup, error));
    char path[PATH_MAX];
    TRY(hub_locate(options->model, path, error));
    self->model = calloc(1, sizeof *self->model);
    self->results = calloc(PHASE_COUNT, sizeof *self->results);
    if (!self->model || !self->results)
        return FAIL_NO_MEMORY(error);
    assay_model *model = assay_model_open(self->runner.device, path, &setup.model, error);
    if (!model)
        return error->status;
    model_bench_start(self->model, options->model, model, (int64_t)setup.prefill_tokens,
                      (int64_t)setup.decode_tokens);
    int64_t needed = max_i64((int64_t)setup.prefill_tokens, (int64_t)setup.decode_tokens + 1);
    if (setup.sequences) // they decode after their prompts
        needed = (int64_t)(setup.prefill_tokens + setup.decode_tokens) + 1;
    if (setup.sequence.context == 0)
        setup.sequence.context =
            min_i64(round_up(needed, USUAL_BENCH_CONTEXT), self->model->info.context);
    int64_t context = setup.sequence.context;
    assay_sequence *sequence = NULL;
    assay_engine *engine = NULL;
    if (needed > context)
        error_set(error, ASSAY_ERROR_ARGUMENT,
                  "%" PRId64 " tokens do not fit in a context of %" PRId64
                  "; prefill= and decode= set how many are timed",
                  needed, context);
    else if (setup.sequences)
        engine = engine_bench_open(self->model, model, model_setup_engine(&setup), error);
    else
        sequence = assay_sequence_new(model, &setup.sequence, error);
    assay_status status =
        sequence || engine ? run_phases(self, table, sequence, engine, error) : error->status;
    assay_engine_free(engine);
    assay_sequence_free(sequence);
    assay_model_close(model);
    return status;
}
