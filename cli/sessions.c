#include "sessions.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "output/guard.h"

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

enum { MOST_SHARDS = 1024 };

const char *this_program(const char *name) {
#ifdef __APPLE__
    static char path[PATH_MAX];
    uint32_t capacity = sizeof path;
    return _NSGetExecutablePath(path, &capacity) == 0 ? path : name;
#else
    const char *path = "/proc/self/exe"; // still this program after an upgrade replaces it
    return access(path, X_OK) == 0 ? path : name;
#endif
}

// Leaves `*result` as it is if the option was not given.
static assay_status read_seconds(const char *name, const char *value, double *result,
                                 assay_error *error) {
    if (!value)
        return ASSAY_OK;
    char *end;
    *result = strtod(value, &end);
    if (*end || !(*result > 0 && *result <= MOST_SECONDS))
        return REFUSE(error, "%s must be above 0 and at most %g, not '%s'", name, MOST_SECONDS,
                      value);
    return ASSAY_OK;
}

static assay_status read_shard(const char *value, shard *result, assay_error *error) {
    if (!value)
        return ASSAY_OK;
    char *rest;
    long index = strtol(value, &rest, 10);
    long count = *rest == '/' ? strtol(rest + 1, &rest, 10) : 0;
    if (*rest || index < 1 || index > count || count > MOST_SHARDS)
        return REFUSE(error, "--shard must be I/N, with 1 <= I <= N <= %d, not '%s'", MOST_SHARDS,
                      value);
    *result = (shard){.index = (int)index - 1, .count = (int)count};
    return ASSAY_OK;
}

static assay_status read_options(const options *given, session_options *ours, assay_error *error) {
    ours->subjects = given->subjects;
    ours->settings = given->settings;
    ours->inputs = given->inputs;
    ours->peers = given->peers;
    ours->suite = given->suite;
    ours->python = given->python;
    ours->dump = given->dump;
    ours->problem = given->problem;
    if (given->problem && ours->purpose != PURPOSE_RESULTS)
        return REFUSE(error, "--problem runs solutions, so it takes no --model or --emit");
    if (given->problem)
        ours->purpose = PURPOSE_TASKS;
    ours->command = this_program(given->command_line[0]);
    ours->all_variants = given->all;
    ours->only_chosen = given->chosen;
    ours->hot = given->hot;
    ours->keeps_refusals = given->verbose || given->all;
    ours->seed = session_new_seed();
    TRY(options_read_count("--seed", given->seed, 0, INT64_MAX, &ours->seed, error));
    TRY(read_seconds("--seconds", given->seconds, &ours->seconds, error));
    TRY(read_shard(given->shard, &ours->shard, error));
    TRY(read_seconds("--timeout", given->timeout, &ours->timeout_seconds, error));
    return options_read_device(given, &ours->device, error);
}

assay_status session_start_as_asked(session *self, const options *options, assay_error *error) {
    TRY(read_options(options, &self->options, error));
    TRY(session_start(self, error));
    return options->model ? ASSAY_OK : guard_session(self, options, error);
}

void print_notice(const session_event *event, void *user) {
    (void)user;
    if (event->kind == EVENT_NOTICE)
        fprintf(stderr, "assay: %s\n", event->message);
}
