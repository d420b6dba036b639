#include "backends/cuda/compile_helper.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/machine.h"
#include "runtime/cache.h"
#include "runtime/compile_helper.h"

// A helper's arguments. The source is its standard input.
enum { DRIVER_VERSION, ARCHITECTURE, CACHE_DIRECTORY, ARGUMENT_COUNT };

typedef struct helper {
    uint64_t key;
    pid_t process; // 0 unless it is running
    bool is_awaited;
} helper;

static struct {
    pthread_mutex_t lock;
    const char *program;
    helper *all;
    int count;
} helpers = {.lock = PTHREAD_MUTEX_INITIALIZER};

void compile_helper_allow(const char *program) {
    helpers.program = program;
}

// Whoever waits for the parent's pipes to close, or for its locks, must not wait for a helper.
static void close_inherited_files(void) {
    DIR *all = opendir("/dev/fd");
    if (!all)
        return;
    for (const struct dirent *next; (next = readdir(all));) {
        int descriptor = (int)strtol(next->d_name, NULL, 10);
        if (descriptor > STDERR_FILENO && descriptor != dirfd(all))
            close(descriptor);
    }
    closedir(all);
}

assay_status compile_helper_serve(int count, char **arguments, assay_error *error) {
    enum { NICENESS = 10 };      // the kernels that its parent waits for come first
    enum { LIFE_SECONDS = 600 }; // since there may be nobody left to end it
    if (count != ARGUMENT_COUNT)
        return REFUSE(error, COMPILE_HELPER_ARGUMENT " is for Assay's own use");
    close_inherited_files();
    alarm(LIFE_SECONDS);
    setpriority(PRIO_PROCESS, 0, NICENESS);
    int driver_version = (int)strtol(arguments[DRIVER_VERSION], NULL, 10);
    int architecture = (int)strtol(arguments[ARCHITECTURE], NULL, 10);
    cuda_compiler compiler = {0};
    TRY(cuda_compiler_choose(&compiler, driver_version, architecture, error));
    char *source = NULL;
    cubin code = {0};
    assay_status status = getdelim(&source, &(size_t){0}, 0, stdin) < 0
                              ? FAIL(error, ASSAY_ERROR_FILE, "there is no source to compile")
                              : cuda_compile(&compiler, source, architecture,
                                             arguments[CACHE_DIRECTORY], &code, error);
    free(code.data);
    free(source);
    return status;
}

// Ctrl-C ends it. Returns 0 on failure.
static pid_t spawn(const custom_target *target, FILE *source) {
    char version[16], architecture[16];
    snprintf(version, sizeof version, "%d", target->driver_version);
    snprintf(architecture, sizeof architecture, "%d", target->architecture);
    const char *arguments[] = {"assay",      COMPILE_HELPER_ARGUMENT, version,
                               architecture, target->cache_directory, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(source), STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t process;
    int failure =
        posix_spawnp(&process, helpers.program, &actions, NULL, (char **)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure ? 0 : process;
}

static pid_t start(const custom_target *target, const char *source) {
    FILE *file = tmpfile();
    if (!file)
        return 0;
    bool is_written = fputs(source, file) >= 0 && fflush(file) == 0 && !fseek(file, 0, SEEK_SET);
    pid_t process = is_written ? spawn(target, file) : 0;
    fclose(file);
    return process;
}

static bool is_missing(const custom_target *target, const text *source) {
    return !source->failed && !cuda_is_cached(target->nvrtc, source->data, target->architecture,
                                              target->cache_directory);
}

static bool is_awaited(const custom_target *target, uint64_t key, source_writer *write,
                       const void *kernel, text *source) {
    for (int i = 0; i < helpers.count; i++) {
        helper *known = &helpers.all[i];
        if (known->key != key)
            continue;
        int status = 0;
        if (known->process && waitpid(known->process, &status, WNOHANG) != 0) {
            write(kernel, source);
            *known = (helper){.key = key, .is_awaited = is_missing(target, source)};
            if (known->is_awaited && WIFSIGNALED(status) && WTERMSIG(status) == SIGINT)
                known->process = start(target, source->data); // a chat goes on after Ctrl-C
        }
        return known->is_awaited;
    }
    helper *all = array_grow(helpers.all, helpers.count, sizeof *all);
    if (!all)
        return false;
    helpers.all = all;
    write(kernel, source);
    helper *fresh = &all[helpers.count++];
    *fresh = (helper){.key = key, .is_awaited = is_missing(target, source)};
    if (fresh->is_awaited && cache_is_writable(target->cache_directory)) {
        fresh->process = start(target, source->data);
        fresh->is_awaited = fresh->process != 0;
    }
    return fresh->is_awaited;
}

static bool may_start(const custom_target *target) {
    return helpers.program && target->cache_directory && *target->cache_directory;
}

bool cuda_has_helpers(const custom_target *target) {
    return may_start(target) && cache_is_writable(target->cache_directory);
}

void cuda_await_helper(const custom_target *target, const text *source) {
    pid_t process = is_missing(target, source) ? start(target, source->data) : 0;
    while (process && waitpid(process, NULL, 0) < 0 && errno == EINTR) {
    }
}

bool cuda_leave_to_helper(const custom_target *target, uint64_t key, source_writer *write,
                          const void *kernel) {
    if (!may_start(target))
        return false;
    text source = {0};
    pthread_mutex_lock(&helpers.lock);
    bool result = is_awaited(target, key, write, kernel, &source);
    pthread_mutex_unlock(&helpers.lock);
    text_free(&source);
    return result;
}
