// The language that a back end's users write kernels in. Each back end that compiles any fills in
// this table, and nothing else knows one language from another. Only `compile` and `reset_globals`
// need a device.
#pragma once

#include "runtime/backend.h"
#include "runtime/custom.h"

typedef enum language_feature {
    // Each value is a parameter of its own, of any size, and may come anywhere among the tensors.
    // Without this the values are 32 bits wide, and one struct holds them all.
    LANGUAGE_PARAMETERS = 1,
    LANGUAGE_LAUNCH_BLOCK = 2,   // the launch, not the source, says how many threads a group has
    LANGUAGE_DYNAMIC_SHARED = 4, // and may ask for shared memory
    LANGUAGE_OPTIONS = 8,        // its compiler takes options
    // Each argument is a buffer, whose index may be chosen. A vector of three has the size of four.
    LANGUAGE_BUFFER_INDICES = 16,
    LANGUAGE_CONSTANTS = 32,       // a kernel is specialised by function constants
    LANGUAGE_GRID_OF_THREADS = 64, // a grid may count threads, and its last groups are then smaller
    LANGUAGE_LAUNCHERS =
        128, // an entry with no grid is a host function, which launches its own work
} language_feature;

// A name in a starter's kernel.
typedef struct starter_argument {
    char name[VALUE_WORD_BYTES];
    char type[VALUE_WORD_BYTES]; // f32, u32 or i32
    bool is_written;
} starter_argument;

// The kernel of a file that `assay new` writes. It has a thread for each of `items`, which is one
// of its values, in groups of the template's BLOCK.
typedef struct starter_kernel {
    const char *name;
    starter_argument tensors[OP_MAX_OPERANDS], values[CUSTOM_MAX_ARGUMENTS];
    int tensor_count, value_count;
    const char *body; // the work of thread `item`, in C and already indented
} starter_kernel;

// Changes to a kernel that failed, which the harness runs to find out why.
typedef struct language_hints {
    // For a device with a `loop_limit`.
    bool (*has_loops)(const char *code);
    // Repeats the body of each innermost loop up to `times`, so that it goes round less often.
    assay_status (*unroll_loops)(text *code, int times, assay_error *error);
    // Adds an argument of two u32, which must start with all their bits set, and fills in where
    // `report` is bound. A thread whose loops were cut short clears the first as it ends.
    assay_status (*report_cut_loops)(text *code, custom_argument *report, assay_error *error);

    bool (*uses_subgroups)(const char *code);
    // Puts `actual` in place of the number `assumed`, and the same for their masks. Gives the line
    // of the first; 0 if there is none.
    int (*replace_subgroup_size)(text *code, int assumed, int actual);
} language_hints;

// What a compiled kernel takes. What its compiler does not say is 0.
typedef struct kernel_resources {
    int registers, stack_bytes, spill_store_bytes, spill_load_bytes; // of each thread
    int static_shared_bytes, dynamic_shared_bytes;
} kernel_resources;

typedef struct compile_report {
    words compiler;
    text messages; // all of the compiler's, in its own lines
    text kernels;  // a line for each
} compile_report;

void compile_report_add(compile_report *self, const char *kernel, kernel_resources resources);

struct language {
    const char *name;
    const char *ending;       // of its files: ".xyz"
    bool takes_other_endings; // of a `source` line, such as a header's. True of one language
    unsigned features;        // language_feature
    bool has_double_braces;   // see template_source
    bool binds_scales_apart;  // a tensor whose scales follow its values is two arguments
    int64_t most_groups_across;

    double tanh_error, sine_error; // the most that the language lets those functions err by
    const char *tensor_cores_sign; // what source that uses them holds; NULL if none can

    // Turns source as people write it into what the compiler takes, line for line. `names` has the
    // values of a kernel file's case, and may be NULL.
    assay_status (*adapt)(text *code, const scope *names, assay_error *error);

    // Checks a launch's entry against its source. It may fill in an empty one.
    assay_status (*find_entry)(custom_launch *launch, assay_error *error);

    // Compiles adapted code for a launch that has no arguments yet, and whose source it is.
    assay_status (*compile)(assay_device *device, text *code, custom_launch *launch,
                            assay_error *error);

    // Appends a starter's kernel.
    void (*write_starter)(const starter_kernel *kernel, text *out);

    // ---- The rest may be NULL ----

    // Matches a launch's arguments with the source's declarations. It changes the code only for a
    // launch that has scratch.
    assay_status (*bind)(text *code, custom_launch *launch, assay_error *error);

    // Why a device cannot run a launch that is bound; NULL if it can.
    const char *(*refuse)(const custom_launch *launch, const capabilities *device);

    // Makes an entry do what the language promises, and the compiler leaves undone.
    assay_status (*prepare_entry)(text *code, const char *entry, assay_error *error);

    // Keeps the code from seeing the guards that are bound after its tensors. With `clamps`, an
    // index that would miss a far guard goes to the end of it.
    assay_status (*hide_guards)(text *code, const custom_launch *launch, bool clamps,
                                assay_error *error);

    // Gives a kernel's global variables their first values, and sets `changed` if they had others.
    assay_status (*reset_globals)(assay_device *device, const dispatch *dispatch, bool *changed,
                                  assay_error *error);

    // For a compiler that needs no device. The first fills in one that cannot run anything, as
    // `wanted` names it; that may be NULL. The second compiles a complete launch for either kind,
    // and checks its arguments.
    assay_status (*stand_in)(assay_device *device, const char *wanted, assay_error *error);
    assay_status (*compile_alone)(const assay_device *device, const custom_launch *launch,
                                  compile_report *report, assay_error *error);

    const language_hints *hints;
};

// Whether a path ends so, in any letter case.
bool path_has_ending(const char *path, const char *ending);

// The back end whose language has the ending of `path`; NULL if there is none.
const backend *backend_for_ending(const char *path);

// The same for a file that is known to be source, whatever its ending.
const backend *backend_for_source(const char *path);

// Every language's ending and then `last`, which may be NULL, as in ".a, .b or .c".
words language_endings(const char *last);

// Fails unless the language has a feature. The message names `what` needs it, and those that do.
assay_status language_require(const language *self, language_feature feature, const char *what,
                              assay_error *error);
