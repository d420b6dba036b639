// Starting and ending a session.
#include "session.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/machine.h"
#include "harness/bench/lock.h"
#include "output/guard.h"
#include "output/output.h"

enum { MOST_SHARDS = 1024 };

// Leaves `*result` as it is if the option was not given.
static assay_status read_seconds(const char *name, const char *value, double *result,
                                 assay_error *error) {
    char *end = "";
    *result = value ? strtod(value, &end) : *result;
    if (*end || !(*result > 0 && *result <= 3600))
        return REFUSE(error, "%s must be above 0 and at most 3600, not '%s'", name, value);
    return ASSAY_OK;
}

static assay_status read_shard(const char *value, shard *result, assay_error *error) {
    char *rest = "";
    long index = value ? strtol(value, &rest, 10) : 1;
    long count = !value ? 1 : *rest == '/' ? strtol(rest + 1, &rest, 10) : 0;
    if (*rest || index < 1 || index > count || count > MOST_SHARDS)
        return REFUSE(error, "--shard must be I/N, with 1 <= I <= N <= %d, not '%s'", MOST_SHARDS,
                      value);
    *result = (shard){(int)index - 1, (int)count};
    return ASSAY_OK;
}

static assay_status read_numbers(const options *options, runner *runner, assay_error *error) {
    runner->seed = random_at((uint64_t)time(NULL), (uint64_t)getpid()) % 1000000;
    TRY(options_read_count("--seed", worker_seed() ? worker_seed() : options->seed, 0, INT64_MAX,
                           &runner->seed, error));
    runner->timer = (timer_options){options->hot, 0.5};
    return read_seconds("--seconds", options->seconds, &runner->timer.seconds, error);
}

assay_status session_start(session *self, assay_error *error) {
    const options *options = self->options;
    runner *runner = &self->runner;
    TRY(session_check_model_options(options, error));
    TRY(read_numbers(options, runner, error));
    TRY(read_shard(options->shard, &self->shard, error));
    self->worker.timeout_seconds = 60;
    TRY(read_seconds("--timeout", options->timeout, &self->worker.timeout_seconds, error));
    const char *device = options->device;
    TRY(session_open_files(self, &device, error));
    bool piped = is_standard_output(options->json) || is_standard_output(options->csv);
    self->table = piped ? stderr : stdout;

    TRY(options_open_device(options, device, !worker_seed(), &runner->device, error));
    if (options->peers.count > MOST_PEERS)
        return REFUSE(error, "--vs can be given at most %d times", MOST_PEERS);
    for (; runner->peer_count < options->peers.count; runner->peer_count++)
        TRY(peer_open(options->peers.words[runner->peer_count], runner->device,
                      &runner->peers[runner->peer_count], error));
    TRY(team_new(machine_threads(), &runner->team, error));
    if (options->model)
        return ASSAY_OK;
    TRY(session_select(self, error));
    return worker_seed() ? ASSAY_OK : guard_session(self, error);
}

void session_finish(session *self) {
    for (int i = 0; i < self->result_count; i++)
        free(self->results[i].timing);
    free(self->results);
    free(self->model);
    worker_stop(&self->worker);
    session_close_files(self);
    case_list_free(&self->cases);
    case_list_free(&self->layers);
    for (int i = 0; i < self->options->inputs.count; i++)
        given_close(&self->inputs[i]);
    runner *runner = &self->runner;
    for (int i = 0; i < runner->peer_count; i++)
        runner->peers[i]->close(runner->peers[i]);
    limits_free(&runner->limits);
    team_free(runner->team);
    assay_device_close(runner->device);
}

void session_dump_folder(const session *self, int case_index, char folder[PATH_MAX]) {
    snprintf(folder, PATH_MAX, self->cases.count > 1 ? "%s/%d" : "%s", self->options->dump,
             case_index + 1);
}

void session_aim_dump(session *self, int case_index) {
    if (!self->options->dump)
        return;
    session_dump_folder(self, case_index, self->dump_folder);
    self->runner.dump_folder = self->dump_folder;
}

static void announce_wait(void) {
    fprintf(stderr, "assay: waiting for another assay to finish with this device\n");
}

int session_lock(const session *self) {
    return device_lock(self->runner.device, self->runner.mode == RUN_BENCH, announce_wait);
}
