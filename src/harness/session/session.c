// Starting and ending a session.
#include "harness/session/session.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/machine.h"
#include "harness/bench/lock.h"

#define DEFAULT_SECONDS 0.5
#define DEFAULT_TIMEOUT_SECONDS 60.0
#define DEFAULT_PYTHON_TIMEOUT_SECONDS 300.0 // building an extension of PyTorch takes minutes

uint64_t session_new_seed(void) {
    return 1 + random_at((uint64_t)clock_us(), (uint64_t)getpid()) % 999999;
}

// A device adds to its warning when it finds that a kernel is not to be used.
static void pass_on_warning(session *self) {
    const char *news = device_news(self->runner.device, &self->warning_length);
    if (*news)
        session_notice(self, "warning: %s", news);
}

static assay_status open_device(session *self, assay_error *error) {
    assay_device_options wanted = self->options.device;
    wanted.size = sizeof wanted;
    if (self->options.purpose != PURPOSE_TASKS)
        TRY(session_open_files(self, &wanted.id, error));
    else if (!wanted.id)
        wanted.id = bridge_default_device();
    self->runner.device = assay_device_open(&wanted, error);
    if (!self->runner.device)
        return error->status;
    pass_on_warning(self);
    return ASSAY_OK;
}

// The simulator's times would mean nothing, so what would be timed there is only checked.
static assay_status forgo_times(session *self, assay_error *error) {
    static const char reason[] = "the Metal simulator gives verdicts, never times";
    if (self->options.mode != RUN_BENCH || !self->runner.device->capabilities.is_simulated)
        return ASSAY_OK;
    if (self->options.purpose == PURPOSE_SOURCES)
        return ASSAY_OK;
    if (self->options.purpose == PURPOSE_MODEL || self->options.suite) // whose sizes are for timing
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s; `assay check` runs there", reason);
    session_notice(self, "%s, so this only checks", reason);
    self->options.mode = self->runner.mode = RUN_QUICK_CHECK;
    return ASSAY_OK;
}

static assay_status open_peers(session *self, assay_error *error) {
    const word_list *names = &self->options.peers;
    runner *runner = &self->runner;
    if (names->count > MOST_PEERS)
        return REFUSE(error, "--vs can be given at most %d times", MOST_PEERS);
    for (; runner->peer_count < names->count; runner->peer_count++)
        TRY(peer_open(names->words[runner->peer_count], runner->device,
                      &runner->peers[runner->peer_count], error));
    return ASSAY_OK;
}

assay_status session_start(session *self, assay_error *error) {
    session_options *options = &self->options;
    if (options->shard.count == 0)
        options->shard.count = 1;
    bool only_checks = options->mode == RUN_CHECK || options->mode == RUN_QUICK_CHECK;
    self->runner = (runner){
        .mode = options->mode,
        .seed = options->seed,
        .all_variants = only_checks || options->all_variants,
        .only_chosen = options->only_chosen,
        .timer.hot = options->hot,
        .timer.seconds = options->seconds > 0 ? options->seconds : DEFAULT_SECONDS,
    };
    TRY(open_device(self, error));
    self->worker.timeout_seconds = options->timeout_seconds > 0 ? options->timeout_seconds
                                   : session_needs_python(self) ? DEFAULT_PYTHON_TIMEOUT_SECONDS
                                                                : DEFAULT_TIMEOUT_SECONDS;
    if (options->answerer)
        TRY(bridge_open(&self->python, options->answerer, self->runner.device, error));
    TRY(forgo_times(self, error));
    TRY(open_peers(self, error));
    if (options->callback)
        TRY(callback_open(&self->callback, self->runner.device, options->callback,
                          options->callback_user, error));
    if (options->purpose == PURPOSE_TASKS)
        return session_select_tasks(self, error);
    TRY(team_new(machine_threads(), &self->runner.team, error));
    return options->purpose == PURPOSE_MODEL ? ASSAY_OK : session_select(self, error);
}

void session_finish(session *self) {
    pass_on_warning(self);
    for (int i = 0; i < self->result_count; i++)
        free(self->results[i].timing);
    free(self->results);
    free(self->model);
    text_free(&self->model_replay);
    worker_stop(&self->worker);
    session_close_files(self);
    session_free_tasks(self);
    bridge_close(&self->python);
    case_list_free(&self->cases);
    case_list_free(&self->layers);
    for (int i = 0; i < self->options.inputs.count; i++)
        given_close(&self->inputs[i]);
    runner *runner = &self->runner;
    for (int i = 0; i < runner->peer_count; i++)
        runner->peers[i]->close(runner->peers[i]);
    limits_free(&runner->limits);
    team_free(runner->team);
    assay_device_close(runner->device);
}

void session_announce(const session *self, session_event event) {
    if (self->observe)
        self->observe(&event, self->observer);
}

void session_notice(const session *self, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    session_announce(self, (session_event){.kind = EVENT_NOTICE, .message = message});
}

static void announce_wait(void *user) {
    session_notice(user, "waiting for another assay to finish with this device");
}

int session_lock(session *self) {
    bool is_exclusive = self->runner.mode == RUN_BENCH || self->options.is_exclusive;
    return device_lock(self->runner.device, is_exclusive, announce_wait, self);
}

void session_dump_folder(const session *self, int case_index, char folder[PATH_MAX]) {
    snprintf(folder, PATH_MAX, self->cases.count > 1 ? "%s/%d" : "%s", self->options.dump,
             case_index + 1);
}

void session_aim_dump(session *self, int case_index) {
    if (!self->options.dump)
        return;
    session_dump_folder(self, case_index, self->dump_folder);
    self->runner.dump_folder = self->dump_folder;
}

assay_device_profile session_startup(const session *self) {
    assay_device_profile profile = {.size = sizeof profile};
    assay_device_read_profile(self->runner.device, &profile, NULL);
    return profile;
}
