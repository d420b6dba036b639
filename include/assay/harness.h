// Checking and timing from a program, as `assay check` and `assay bench` do.
//
// The harness opens a device of its own, and shares no handle with the other libraries.
#ifndef ASSAY_HARNESS_H
#define ASSAY_HARNESS_H

#include <assay/assay.h>

#ifdef __cplusplus
extern "C" {
#endif

// ---- Callbacks ----

typedef struct assay_harness_operand {
    const char *name;
    void *data; // on the device; NULL for one that the case leaves out
    assay_type type;
    int rank;
    int64_t shape[ASSAY_MAX_RANK];
    int64_t strides[ASSAY_MAX_RANK]; // in values; 0 on an axis of size 1
} assay_harness_operand;

typedef struct assay_harness_parameter {
    const char *name;
    double value; // 0 stands for the default that <assay/ops.h> describes
} assay_harness_parameter;

// One call of an op, in the order of `assay list OP`.
typedef struct assay_harness_call {
    const assay_harness_operand *operands;
    const assay_harness_parameter *parameters;
    int operand_count, parameter_count;
    void *stream; // CUDA: where all the work must go. It may be being captured into a graph
} assay_harness_call;

// Computes the op. Any status but ASSAY_OK fails the result, with the message in `error`.
typedef assay_status assay_harness_callback(const assay_harness_call *call, void *user,
                                            assay_error *error);

// ---- Running ----

typedef enum assay_harness_mode {
    ASSAY_HARNESS_CHECK = 0,
    ASSAY_HARNESS_QUICK_CHECK = 1, // `check --quick`
    ASSAY_HARNESS_BENCH = 2,
} assay_harness_mode;

// The lists end with NULL, and may be NULL.
typedef struct assay_harness_options {
    uint32_t size; // sizeof(assay_harness_options)
    assay_harness_mode mode;
    const char *subject;                // "OP", "OP/VARIANT" or a kernel file; NULL: every op
    const char *const *settings;        // "m=1,8", "w=q4_0"
    const char *const *inputs;          // as for --input
    const char *const *peers;           // as for --vs
    const assay_device_options *device; // NULL: a kernel file's own, or the best that is present
    assay_harness_callback *callback;   // judged in place of the op's variants
    void (*notice)(const char *message, void *user); // gets what the command would warn of
    void *user;                                      // for those two
    int64_t seed;                                    // 0: a new one
    double seconds, timeout_seconds;                 // as --seconds and --timeout; 0: the default
    bool all, hot;                                   // as --all and --hot
    const char *python;                              // as --python
    const char *command; // this version's `assay`, which runs kernel files; NULL: look in $PATH
    const char *problem; // as --problem; the subject is then a solution, or a folder of them
    bool exclusive;      // even a check waits until no other run is using the device
} assay_harness_options;

#define ASSAY_HARNESS(...)                                                                         \
    (&(assay_harness_options){.size = sizeof(assay_harness_options), __VA_ARGS__})

typedef struct assay_harness_results assay_harness_results;

// A wrong kernel is a result, not an error. After an error `*results` has the cases that were
// finished, or is NULL if there were none.
ASSAY_API assay_status assay_harness_run(const assay_harness_options *options,
                                         assay_harness_results **results, assay_error *error);

// ---- Results ----

typedef enum assay_harness_verdict {
    ASSAY_HARNESS_PASS = 0,
    ASSAY_HARNESS_FAIL = 1,
    ASSAY_HARNESS_SKIP = 2,
} assay_harness_verdict;

// The library owns this struct.
typedef struct assay_harness_result {
    const char *op;
    const char *subject; // a variant, a peer, a kernel file's path, or "callback"
    // "m=1 n=33 k=96 w=q4_0": the sizes, even default ones, except a batch of 1; and the other
    // settings that are not defaults. Where the op is not one of `assay list`, it has them all.
    const char *settings;
    assay_harness_verdict verdict;
    const char *message; // why it failed or was skipped; empty if it passed
    double of_bound;     // the largest share of its error bound that any value used
    double time_us;      // the median; 0 unless it passed and was timed
    double of_limit;     // the device's least possible time, over that
} assay_harness_result;

// NULL after the last. Valid until the results are freed.
ASSAY_API const assay_harness_result *assay_harness_get(const assay_harness_results *results,
                                                        int index);

// Whether the run was complete, and the command's exit status would be 0. False for NULL.
ASSAY_API bool assay_harness_passed(const assay_harness_results *results);

typedef enum assay_harness_format {
    ASSAY_HARNESS_JSON = 0,
    ASSAY_HARNESS_CSV = 1,
    ASSAY_HARNESS_HTML = 2, // as `assay report` draws it
} assay_harness_format;

// Replaces a file only if it is empty, or an earlier one of the same format.
ASSAY_API assay_status assay_harness_write(const assay_harness_results *results,
                                           assay_harness_format format, const char *path,
                                           assay_error *error);

// Reads JSON from this library or from the command. Returns NULL on failure.
ASSAY_API assay_harness_results *assay_harness_read(const char *path, assay_error *error);

ASSAY_API void assay_harness_free(assay_harness_results *results);

// ---- Only for Assay's own Python package: these may change with any version ----

typedef const char *assay_harness_python_answerer(const char *question);

// A file of the package's _harness folder, such as "entry.py"; NULL if there is none.
ASSAY_API const char *assay_harness_python_source(const char *path);

// Shows `visit` the solution at `path`, or each one in that folder.
ASSAY_API assay_status assay_harness_python_solutions(const char *path,
                                                      void (*visit)(const char *path, void *user),
                                                      void *user, assay_error *error);

// All that a child process does.
ASSAY_API assay_status assay_harness_python_serve(assay_harness_python_answerer *answerer,
                                                  assay_error *error);

// assay_harness_run on a function that `answerer` has ready, in this process.
ASSAY_API assay_status assay_harness_python_run(const assay_harness_options *options,
                                                assay_harness_python_answerer *answerer,
                                                assay_harness_results **results,
                                                assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
