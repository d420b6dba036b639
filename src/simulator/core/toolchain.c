#include "simulator/core/toolchain.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/embedded.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/machine.h"

#define CLANG "clang-19"
#define FOLDER_PREFIX "/metal-simulator-"

extern const embedded_file msl_sources[];

// Each includes the whole library.
static const char *const sibling_headers[] = {
    "metal_array",     "metal_atomic",    "metal_common",      "metal_compute",
    "metal_geometric", "metal_integer",   "metal_limits",      "metal_logging",
    "metal_math",      "metal_matrix",    "metal_pack",        "metal_relational",
    "metal_simdgroup", "metal_quadgroup", "metal_types",       "metal_simdgroup_matrix",
    "metal_uniform",   "metal_numeric",   "metal_type_traits", "simd/simd.h",
};
static const char *const metal_4_headers[] = {
    "metal_tensor",
    "metal_cooperative_tensor",
    "MetalPerformancePrimitives/MetalPerformancePrimitives.h",
};

// clang-format off
static const char *const language_options[] = {
    "-std=c++23", "-nostdinc", "-fdeclspec", "-fsigned-char", "-fPIC", "-fvisibility=default",
    "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-fno-stack-protector",
    // Address spaces, which stay apart in the bitcode.
    "-Xclang", "-fsycl-is-device", "-Xclang", "-ffake-address-space-map",
    // Each operation is rounded as it is written.
    "-ffp-contract=off", "-fno-math-errno", "-Xclang", "-ffloat16-excess-precision=none",
    // Nothing that a GPU defines is left for the optimizer to assume away.
    "-fwrapv", "-fno-strict-aliasing", "-fno-strict-return", "-fno-finite-loops",
    "-fno-strict-float-cast-overflow",
    "-ftrivial-auto-var-init=pattern", // a NaN in every float that is not set
    "-O1", "-Xclang", "-fno-pch-timestamp", "-Xclang", "-disable-lifetime-markers",
    "-Wno-everything", "-Werror=array-bounds", "-Werror=c++11-narrowing", "-Werror=vla-extension",
    "-Werror=pre-c++20-compat", "-Werror=address-of-temporary",
    "-fno-color-diagnostics", "-fno-diagnostics-show-line-numbers", "-fno-diagnostics-show-option",
    "-fno-diagnostics-fixit-info", NULL,
};
// clang-format on

static const char *processor_option(void) {
#ifdef __x86_64__
    bool is_recent = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                     __builtin_cpu_supports("bmi2");
    return is_recent ? "-march=x86-64-v3" : "-march=x86-64";
#else
    return "-march=armv8-a";
#endif
}

static file_path inside(const toolchain *self, const char *name) {
    file_path path;
    snprintf(path.string, sizeof path.string, "%s/%s", self->folder, name);
    return path;
}

file_path toolchain_file(const toolchain *self, uint64_t key, const char *ending) {
    char name[48];
    snprintf(name, sizeof name, "%016llx.%s", (unsigned long long)key, ending);
    return inside(self, name);
}

file_path toolchain_hooks(const toolchain *self) {
    return inside(self, "hooks.bc");
}

file_path toolchain_scratch(const toolchain *self, const char *ending) {
    static atomic_uint count;
    char name[48];
    snprintf(name, sizeof name, "scratch-%d-%u.%s", (int)getpid(), count++, ending);
    return inside(self, name);
}

bool toolchain_keep(bool is_good, const char *scratch, const char *path, text *log) {
    if (is_good && rename(scratch, path) == 0)
        return true;
    if (is_good)
        text_add(log, "cannot write %s: %s\n", path, strerror(errno));
    unlink(scratch);
    return false;
}

bool toolchain_owns(const char *file, size_t length) {
    return memmem(file, length, FOLDER_PREFIX, strlen(FOLDER_PREFIX));
}

static bool write_file(const char *path, const char *data, size_t bytes, text *log) {
    assay_error error;
    if (file_replace(path, data, bytes, &error) == ASSAY_OK)
        return true;
    text_add(log, "%s\n", error.message);
    return false;
}

static bool read_file(const char *path, text *result) {
    mapped_file file;
    if (file_map(path, &file, NULL) != ASSAY_OK)
        return false;
    text_add_bytes(result, file.data, file.bytes);
    file_unmap(&file);
    return !result->failed;
}

// Adds a line of clang's in Metal's words.
static void add_translated(const char *at, const char *end, text *log) {
    static const char *const words[][2] = {
        {"const __global_host", "constant"},
        {"__global_host", "constant"},
        {"__global_device", "device"},
        {"__local", "threadgroup"},
        {"_Float16", "half"},
        {"unknown type name 'bfloat_of_3_1'", "bfloat needs MSL 3.1 or later"},
        {"use of undeclared identifier 'bfloat_of_3_1'", "bfloat needs MSL 3.1 or later"},
        {"bfloat_of_3_1", "bfloat"},
        {"__vector<", "vec<"},
        {", false>", ">"},
    };
    while (at < end) {
        size_t i = 0, count = sizeof words / sizeof *words;
        while (i < count && strncmp(at, words[i][0], strlen(words[i][0])) != 0)
            i++;
        text_add_bytes(log, i < count ? words[i][1] : at, i < count ? strlen(words[i][1]) : 1);
        at += i < count ? strlen(words[i][0]) : 1;
    }
}

// Keeps what clang says of the user's lines. An error within the standard library is given the
// place of the first note that is not.
static void add_diagnostics(const char *output, text *log) {
    const char *homeless = NULL;
    bool shows = true;
    for (const char *line = output, *end; *line; line = end) {
        end = line + strcspn(line, "\n");
        end += *end != 0;
        size_t length = (size_t)(end - line);
        const char *error = memmem(line, length, " error: ", 8);
        const char *kind = error ? error : memmem(line, length, " note: ", 7);
        if (!strncmp(line, "In file included", 16) || memmem(line, length, " generated.\n", 12))
            continue;
        if (!kind) {
            if (shows && !memmem(line, length, "__msl_", 6))
                text_add_bytes(log, line, length);
            else
                shows = false;
            continue;
        }
        shows = !toolchain_owns(line, (size_t)(kind - line));
        if (shows) {
            const char *said = homeless && !error ? homeless : kind;
            text_add_bytes(log, line, (size_t)(kind - line));
            add_translated(said, said + strcspn(said, "\n"), log);
            text_add(log, "\n");
            homeless = NULL;
        } else if (error) {
            homeless = error;
        }
    }
    if (homeless)
        text_add(log, "metal_stdlib:%.*s\n", (int)strcspn(homeless, "\n"), homeless);
}

// The command line is `first`, `second` and `third`, each of which a NULL ends.
static bool run(const toolchain *self, const char *const *first, const char *const *second,
                const char *const *third, text *log) {
    const char *const *parts[] = {first, second, third};
    size_t count = 0;
    for (int i = 0; i < 3; i++)
        for (const char *const *word = parts[i]; word && *word; word++)
            count++;
    const char **words = calloc(count + 1, sizeof *words), **next = words;
    for (int i = 0; words && i < 3; i++)
        for (const char *const *word = parts[i]; word && *word; word++)
            *next++ = *word;

    file_path said = toolchain_scratch(self, "log");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, 2, said.string, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, 2, 1);
    pid_t child;
    int status = 0;
    int failure =
        words ? posix_spawnp(&child, first[0], &actions, NULL, (char **)words, environ) : ENOMEM;
    while (!failure && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    posix_spawn_file_actions_destroy(&actions);
    free(words);

    text output = {0};
    if (failure)
        text_add(log, "cannot run %s: %s\n", first[0], strerror(failure));
    else if (status && read_file(said.string, &output) && output.length)
        add_diagnostics(output.data, log);
    else if (status)
        text_add(log, "%s ended with status %#x\n", first[0], (unsigned)status);
    text_free(&output);
    unlink(said.string);
    return !failure && !status;
}

static bool run_clang(const toolchain *self, const char *const *options, text *log) {
    return run(self, (const char *[]){self->clang, processor_option(), NULL}, language_options,
               options, log);
}

static bool write_headers(const toolchain *self, text *log) {
    static const char sibling[] = "#include <metal_stdlib>\n";
    static const char metal_4[] = "#if __METAL_VERSION__ < 400\n"
                                  "#error tensors need version 4.0 of the language\n"
                                  "#endif\n#include <metal_stdlib>\n";
    assay_error error;
    if (file_make_folders(inside(self, "include/simd").string, &error) ||
        file_make_folders(inside(self, "include/MetalPerformancePrimitives").string, &error)) {
        text_add(log, "%s\n", error.message);
        return false;
    }
    bool is_good = true;
    char name[96];
    for (const embedded_file *file = msl_sources; is_good && file->path; file++) {
        snprintf(name, sizeof name, "%s%s", strchr(file->path, '.') ? "" : "include/", file->path);
        is_good = write_file(inside(self, name).string, file->text, strlen(file->text), log);
    }
    for (size_t i = 0; is_good && i < sizeof sibling_headers / sizeof *sibling_headers; i++) {
        snprintf(name, sizeof name, "include/%s", sibling_headers[i]);
        is_good = write_file(inside(self, name).string, sibling, strlen(sibling), log);
    }
    for (size_t i = 0; is_good && i < sizeof metal_4_headers / sizeof *metal_4_headers; i++) {
        snprintf(name, sizeof name, "include/%s", metal_4_headers[i]);
        is_good = write_file(inside(self, name).string, metal_4, strlen(metal_4), log);
    }
    return is_good;
}

// The precompiled header comes last, so it shows that the folder is whole.
static bool fill_folder(const toolchain *self, text *log) {
    file_path header = inside(self, "prelude.pch");
    if (access(header.string, R_OK) == 0 && access(toolchain_hooks(self).string, R_OK) == 0)
        return true;
    file_path scratch = toolchain_scratch(self, "out"), hooks = inside(self, "hooks.cpp");
    file_path prelude = inside(self, "prelude.hpp");
    const char *for_hooks[] = {"-c", "-emit-llvm", hooks.string, "-o", scratch.string, NULL};
    const char *for_header[] = {"-xc++-header",
                                "-fpch-instantiate-templates",
                                "-Wno-pre-c++20-compat",
                                prelude.string,
                                "-o",
                                scratch.string,
                                NULL};
    return write_headers(self, log) &&
           toolchain_keep(run_clang(self, for_hooks, log), scratch.string,
                          toolchain_hooks(self).string, log) &&
           toolchain_keep(run_clang(self, for_header, log), scratch.string, header.string, log);
}

static char temporary_folder[PATH_MAX];
static pid_t temporary_folder_owner;

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void remove_temporary_folder(void) {
    if (getpid() == temporary_folder_owner)
        nftw(temporary_folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void make_temporary_folder(void) {
    const char *parent = getenv("TMPDIR");
    snprintf(temporary_folder, PATH_MAX, "%s/assay-XXXXXX", parent && *parent ? parent : "/tmp");
    if (mkdtemp(temporary_folder)) {
        temporary_folder_owner = getpid();
        atexit(remove_temporary_folder);
    }
}

static bool find_clang(char path[PATH_MAX], struct stat *facts) {
    const char *folders = getenv("PATH");
    for (const char *at = folders ? folders : "/usr/bin"; *at; at += *at == ':') {
        int length = (int)strcspn(at, ":");
        snprintf(path, PATH_MAX, "%.*s/" CLANG, length, at);
        if (access(path, X_OK) == 0 && stat(path, facts) == 0)
            return true;
        at += length;
    }
    return false;
}

bool toolchain_open(const char *cache_folder, toolchain *self, text *log) {
    struct stat clang;
    if (!find_clang(self->clang, &clang)) {
        text_add(log, "the Metal simulator needs " CLANG ", which is not on the PATH; install the "
                      "package of that name, as scripts/setup.sh test does\n");
        return false;
    }
    if (!cache_folder || !*cache_folder || file_check_folder_writable(cache_folder, NULL)) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, make_temporary_folder);
        if (!temporary_folder_owner) {
            text_add(log, "cannot make the folder %s\n", temporary_folder);
            return false;
        }
        cache_folder = temporary_folder;
    }
    char resolved[PATH_MAX];
    if (file_resolve(cache_folder, resolved, NULL) == ASSAY_OK)
        cache_folder = resolved;
    // A precompiled header has its sources' paths in it, so it is of no use once it is moved.
    uint64_t key = hash_string(hash_string(HASH_START, SIMULATOR_HASH), processor_option());
    key = hash_bytes(hash_string(key, cache_folder), &clang.st_mtime, sizeof clang.st_mtime);
    if (snprintf(self->folder, PATH_MAX, "%s" FOLDER_PREFIX "%016llx", cache_folder,
                 (unsigned long long)key) < PATH_MAX)
        return fill_folder(self, log);
    text_add(log, "the path of the cache is too long\n");
    return false;
}

// Whether it came from a file of the user's, which may change while the source does not.
static bool includes_other_files(const char *preprocessed) {
    for (const char *end = preprocessed; (end = strstr(end, "\" 1\n")); end++) {
        const char *file = end;
        while (file > preprocessed && file[-1] != '"')
            file--;
        if (*file != '<' && !toolchain_owns(file, (size_t)(end - file)))
            return true;
    }
    return false;
}

bool toolchain_preprocess(const toolchain *self, const msl_source *source, text *result,
                          text *log) {
    int version = source->language_version ? source->language_version : 400;
    text whole = {0};
    text_add(
        &whole, "#line 1 \"<macros>\"\n#define __METAL__ 1\n#define __METAL_VERSION__ %d\n%s%s",
        version, version >= 310 ? "#define __HAVE_BFLOAT__ 1\n" : "#define bfloat bfloat_of_3_1\n",
        version >= 400 ? "#define __HAVE_TENSOR__ 1\n" : "");
    for (int i = 0; i < source->macro_count; i++) {
        const char *macro = source->macros[i], *value = strchr(macro, '=');
        text_add(&whole, "#define %.*s %s\n", (int)strcspn(macro, "="), macro,
                 value ? value + 1 : "1");
    }
    text_add(&whole, "#line 1 \"program_source\"\n%s\n",
             source->source + byte_order_mark_bytes(source->source, strlen(source->source)));

    file_path kept = toolchain_file(self, hash_string(HASH_START, text_string(&whole)), "ii");
    bool is_good = !whole.failed && read_file(kept.string, result);
    if (!is_good && !whole.failed) {
        file_path in = toolchain_scratch(self, "metal"), out = toolchain_scratch(self, "ii");
        file_path include = inside(self, "include");
        const char *command[] = {self->clang, "-E",
                                 "-xc++",     "-std=c++17",
                                 "-undef",    "-nostdinc",
                                 "-w",        "-fno-diagnostics-show-line-numbers",
                                 "-I",        include.string,
                                 in.string,   "-o",
                                 out.string,  NULL};
        is_good = write_file(in.string, whole.data, whole.length, log) &&
                  run(self, command, NULL, NULL, log) && read_file(out.string, result);
        toolchain_keep(is_good && !includes_other_files(text_string(result)), out.string,
                       kept.string, log);
        unlink(in.string);
    }
    text_free(&whole);
    return is_good;
}

bool toolchain_compile(const toolchain *self, const text *code, const char *bitcode, text *log) {
    file_path in = toolchain_scratch(self, "cpp"), header = inside(self, "prelude.pch");
    const char *options[] = {"-include-pch",
                             header.string,
                             "-c",
                             "-emit-llvm",
                             "-gline-tables-only",
                             "-fdebug-compilation-dir=.",
                             "-Xclang",
                             "-disable-llvm-passes",
                             in.string,
                             "-o",
                             bitcode,
                             NULL};
    bool is_good =
        write_file(in.string, code->data, code->length, log) && run_clang(self, options, log);
    unlink(in.string);
    return is_good;
}

bool toolchain_link(const toolchain *self, const char *object, const char *library, text *log) {
    const char *command[] = {
        "ld",          "-shared",      "-Bsymbolic",   "-znoexecstack",    "-o", library, object,
        "--as-needed", "-l:libm.so.6", "-l:libc.so.6", "-l:libgcc_s.so.1", NULL};
    return run(self, command, NULL, NULL, log);
}
