// Running nvcc on a user's source: for a cubin if the entry is a kernel, and for a shared library
// if it is a host function.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/cuda/language/nvcc_cache.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/machine.h"
#include "base/sizes.h"

enum { MOST_WORDS = 256, MOST_MINUTES = 20 };

typedef struct nvcc_job {
    const custom_target *target;
    const custom_launch *launch;
    char program[PATH_MAX], toolkit[PATH_MAX];
    char folder[PATH_MAX]; // a temporary one
    text source;
    text words;        // of the command, each ended by a newline, but for those that name `folder`
    text odd_includes; // CPATH=FOLDER:FOLDER:
} nvcc_job;

// ---- Finding it ----

static bool is_program(char program[PATH_MAX], const char *folder, size_t length,
                       const char *name) {
    char path[PATH_MAX] = "";
    string_append(path, sizeof path, "%.*s%s", (int)length, folder, name);
    return length > 0 && access(path, X_OK) == 0 && realpath(path, program);
}

assay_status nvcc_find(char program[PATH_MAX], assay_error *error) {
    const char *chosen = getenv("ASSAY_NVCC"), *home = getenv("CUDA_HOME");
    if (chosen && !*chosen)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "ASSAY_NVCC is empty");
    if (chosen)
        return is_program(program, chosen, strlen(chosen), "")
                   ? ASSAY_OK
                   : FAIL(error, ASSAY_ERROR_FILE, "ASSAY_NVCC: %s: %s", chosen, strerror(errno));
    if (home && is_program(program, home, strlen(home), "/bin/nvcc"))
        return ASSAY_OK;
    for (const char *next = getenv("PATH"); next && *next; next += *next == ':') {
        size_t length = strcspn(next, ":");
        if (*next == '/' && is_program(program, next, length, "/nvcc"))
            return ASSAY_OK;
        next += length;
    }
    static const char usual[] = "/usr/local/cuda/bin/nvcc";
    return is_program(program, usual, strlen(usual), "")
               ? ASSAY_OK
               : FAIL(error, ASSAY_ERROR_NO_DEVICE,
                      "there is none in $CUDA_HOME, $PATH or /usr/local/cuda");
}

// ---- The temporary folder ----

typedef struct temporary_path {
    char string[PATH_MAX + 64];
} temporary_path;

static temporary_path path_of(const nvcc_job *self, const char *name) {
    temporary_path path;
    snprintf(path.string, sizeof path.string, "%s/%s", self->folder, name);
    return path;
}

static assay_status read_file(const nvcc_job *self, const char *name, text *out,
                              assay_error *error) {
    mapped_file file;
    TRY(file_map(path_of(self, name).string, &file, error));
    if (file.data)
        text_add_bytes(out, file.data, file.bytes);
    file_unmap(&file);
    return out->failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

static void remove_folder(const nvcc_job *self) {
    DIR *folder = opendir(self->folder);
    if (!folder)
        return;
    for (const struct dirent *next; (next = readdir(folder));)
        unlinkat(dirfd(folder), next->d_name, 0);
    closedir(folder);
    rmdir(self->folder);
}

// ---- Running it ----

static assay_status await(const nvcc_job *self, pid_t process, bool *succeeded,
                          assay_error *error) {
    double deadline_us = clock_us() + 60e6 * MOST_MINUTES;
    int status = -1;
    for (int turn = 1; waitpid(process, &status, WNOHANG) == 0; turn++) {
        if (clock_us() > deadline_us) {
            kill(process, SIGKILL);
            waitpid(process, NULL, 0);
            return FAIL(error, ASSAY_ERROR_DEVICE, "nvcc took over %d minutes", MOST_MINUTES);
        }
        if (self->launch->progress && turn % 20 == 0)
            self->launch->progress();
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    }
    *succeeded = status == 0;
    return ASSAY_OK;
}

// Takes the words apart. What it prints is added to `log`.
static assay_status run(const nvcc_job *self, text *words, text *log, bool *succeeded,
                        assay_error *error) {
    if (words->failed || self->odd_includes.failed)
        return FAIL_NO_MEMORY(error);
    char *arguments[MOST_WORDS + 1] = {"env"};
    int count = 1;
    if (self->odd_includes.data)
        arguments[count++] = self->odd_includes.data;
    arguments[count++] = (char *)self->program;
    for (char *rest, *next = strtok_r(words->data, "\n", &rest); next;
         next = strtok_r(NULL, "\n", &rest)) {
        if (count == MOST_WORDS)
            return REFUSE(error, "there are too many options");
        arguments[count++] = next;
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    temporary_path output = path_of(self, "log");
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.string,
                                     O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    pid_t process;
    int failure = posix_spawn(&process, "/usr/bin/env", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot run %s: %s", self->program, strerror(failure));
    TRY(await(self, process, succeeded, error));
    return read_file(self, "log", log, error);
}

// A driver runs the code of any toolkit up to its own major version.
static assay_status read_version(const nvcc_job *self, words *name, assay_error *error) {
    text command = {0}, output = {0};
    text_add(&command, "--version\n");
    assay_status status = run(self, &command, &output, &(bool){false}, error);
    char *release = strstr(text_string(&output), "release ");
    long major = release ? strtol(release + strlen("release "), &release, 10) : 0;
    long minor = release && *release == '.' ? strtol(release + 1, NULL, 10) : 0;
    text_free(&command);
    text_free(&output);
    TRY(status);
    snprintf(name->string, sizeof name->string, "nvcc %ld.%ld", major, minor);
    int driver_major = self->target->driver_version / 1000;
    if (major == 0)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "%s does not give its version", self->program);
    if (driver_major && major > driver_major)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE,
                    "%s is newer than the driver, which is for CUDA %d", name->string,
                    driver_major);
    return ASSAY_OK;
}

// ---- The command ----

// nvcc splits a folder's name at commas, and hands it to a shell. Such a one goes round it.
static void add_option(nvcc_job *self, const char *option) {
    if (strncmp(option, "-I", 2) == 0 && strpbrk(option, ",$`\"'\\"))
        text_add(&self->odd_includes, "%s%s",
                 self->odd_includes.length ? ":" : "CPATH=", option + 2);
    else
        text_add(&self->words, "%s\n", option);
}

static void add_users_options(nvcc_job *self) {
    char option[PATH_MAX + 8], previous[PATH_MAX + 8] = "";
    for (const char *next = self->launch->options, *end; (end = strchr(next, '\n'));
         next = end + 1) {
        snprintf(option, sizeof option, "%.*s", (int)(end - next), next);
        if (!cuda_is_architecture_option(option, previous))
            add_option(self, option);
        memcpy(previous, option, sizeof option);
    }
}

// The toolkit's own libraries need no option. Only those that are used are loaded.
static void add_libraries(nvcc_job *self) {
    static const char *const names[] = {"cublas", "cublasLt", "cudnn",    "cufft",
                                        "curand", "cusolver", "cusparse", "nvrtc"};
    static const char *const folders[] = {"lib64", "lib"};
    text_add(&self->words, "-Xlinker\n--as-needed\n-lcuda\n");
    for (int i = 0; i < COUNT_OF(folders); i++) {
        text_add(&self->words, "-Xlinker\n-rpath=%s/%s\n", self->toolkit, folders[i]);
        for (int j = 0; j < COUNT_OF(names); j++) {
            char path[PATH_MAX + 64];
            snprintf(path, sizeof path, "%s/%s/lib%s.so", self->toolkit, folders[i], names[j]);
            if (access(path, F_OK) == 0)
                text_add(&self->words, "-l%s\n", names[j]);
        }
    }
}

// Host code that the entry does not reach is dropped, so `main` may call what is in other files.
static void add_linking(nvcc_job *self) {
    text_add(&self->words, "-shared\n-cudart=shared\n"
                           "-Xcompiler=-fPIC,-ffunction-sections,-fdata-sections\n"
                           "-Xlinker=--gc-sections,--no-undefined,--wrap=__cudaRegisterVar,"
                           "--wrap=cudaMalloc,--wrap=cudaMallocManaged,--wrap=cudaMallocAsync,"
                           "--wrap=cudaFree,--wrap=cudaFreeAsync\n");
    add_libraries(self);
}

static void list_words(nvcc_job *self) {
    int architecture = self->target->architecture;
    const char *own = architecture >= 90 ? "a" : ""; // with the instructions that only it has
    text_add(&self->words,
             "-gencode=arch=compute_%d%s,code=sm_%d%s\n-Xptxas=-v\n"
             "--expt-relaxed-constexpr\n--extended-lambda\n",
             architecture, own, architecture, own);
    if (!strstr(self->launch->options, "-O"))
        text_add(&self->words, "-O2\n");
    add_users_options(self);
    if (self->launch->is_launcher)
        add_linking(self);
    else
        text_add(&self->words, "-cubin\n");
}

// ---- Compiling ----

// The PTX says `assay_entry = SYMBOL;`, or has no such line if that is not a kernel's address.
static assay_status read_symbol(const nvcc_job *self, text *symbol, assay_error *error) {
    static const char before[] = " assay_entry = ";
    text ptx = {0};
    assay_status status = read_file(self, "kernel.ptx", &ptx, error);
    const char *found = strstr(text_string(&ptx), before);
    if (found)
        text_add(symbol, "%.*s", (int)strcspn(found + strlen(before), ";"), found + strlen(before));
    text_free(&ptx);
    TRY(status);
    return found ? ASSAY_OK : cuda_refuse_host_function(self->launch, error);
}

static assay_status build(nvcc_job *self, custom_code *result, assay_error *error) {
    // With no other name exported, each copy of a library keeps its variables to itself.
    static const char exports[] =
        "{ global: assay_setup; assay_call; assay_visit_regions; local: *; };\n";
    const char *folder = self->folder;
    TRY(file_replace(path_of(self, "kernel.cu").string, self->source.data, self->source.length,
                     error));
    text_add(&self->words,
             "%s/kernel.cu\n-o\n%s/image\n--keep\n--keep-dir\n%s\n-MD\n-MF\n%s/rule\n", folder,
             folder, folder, folder);
    if (self->launch->is_launcher) {
        TRY(file_replace(path_of(self, "exports").string, exports, strlen(exports), error));
        text_add(&self->words, "-Xlinker\n--version-script=%s/exports\n", folder);
    }
    bool succeeded;
    TRY(run(self, &self->words, &result->log, &succeeded, error));
    if (!succeeded)
        return ASSAY_ERROR_COMPILE;
    if (!self->launch->is_launcher)
        TRY(read_symbol(self, &result->symbol, error));
    text image = {0};
    assay_status status = read_file(self, "image", &image, error);
    result->image = (cubin){.data = image.data, .bytes = image.length};
    return status;
}

static uint64_t key_of(const nvcc_job *self) {
    static const char *const variables[] = {"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN",
                                            "CPATH", "CPLUS_INCLUDE_PATH"};
    char here[PATH_MAX];
    uint64_t key = hash_string(HASH_START, getcwd(here, sizeof here) ? here : "");
    nvcc_stamp_file(self->program, &key, &(time_t){0});
    for (int i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        key = hash_string(key, value ? value : "");
    }
    key = hash_string(hash_string(key, self->words.data), text_string(&self->odd_includes));
    return hash_string(key, self->source.data);
}

// The rule lists headers, and not what else the options may have it link.
static bool links_more(const char *options) {
    return strstr(options, "-L") || strstr(options, ".a\n") || strstr(options, ".o\n");
}

static assay_status compile(nvcc_job *self, custom_code *result, assay_error *error) {
    TRY(read_version(self, &result->compiler, error));
    cuda_wrap_custom(self->launch, text_string(&self->launch->source->text), true, &self->source);
    list_words(self);
    if (self->source.failed || self->words.failed)
        return FAIL_NO_MEMORY(error);
    const char *cache = self->target->cache_directory;
    cache = cache && !links_more(self->launch->options) ? cache : "";
    uint64_t key = key_of(self);
    if (nvcc_cache_load(cache, key, result))
        return ASSAY_OK;
    time_t start = time(NULL);
    TRY(build(self, result, error));
    text rule = {0};
    if (read_file(self, "rule", &rule, NULL) == ASSAY_OK)
        nvcc_cache_store(cache, key, text_string(&rule), start, result);
    text_free(&rule);
    return ASSAY_OK;
}

assay_status nvcc_compile(const custom_target *target, const custom_launch *launch,
                          custom_code *result, assay_error *error) {
    nvcc_job self = {.target = target, .launch = launch};
    TRY(nvcc_find(self.program, error));
    string_append(self.toolkit, sizeof self.toolkit, "%.*s/..",
                  (int)(strrchr(self.program, '/') - self.program), self.program);
    cuda_temporary_template(self.folder);
    if (!mkdtemp(self.folder))
        return FAIL(error, ASSAY_ERROR_FILE, "cannot make %s: %s", self.folder, strerror(errno));
    assay_status status = compile(&self, result, error);
    remove_folder(&self);
    text_free(&self.source);
    text_free(&self.words);
    text_free(&self.odd_includes);
    return status;
}
