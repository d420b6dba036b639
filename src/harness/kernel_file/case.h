// A kernel file at one of its points, made into what the checker and the timer already take: a
// test_case and a subject.
#pragma once

#include "harness/check/given.h"
#include "harness/check/subject.h"
#include "harness/kernel_file/file.h"
#include "harness/kernel_file/function.h"

enum { KERNEL_MAX_TENSORS = 16, KERNEL_MAX_ENTRIES = 16, KERNEL_MAX_NAMES = 96 };

typedef enum tensor_role { ROLE_IN, ROLE_OUT, ROLE_INOUT, ROLE_SCRATCH } tensor_role;

typedef struct kernel_tensor {
    char name[VALUE_WORD_BYTES];
    tensor_role role;
    assay_type type;
    bool is_unsigned; // a u32, whose type is i32
    int rank;
    int64_t shape[ASSAY_MAX_RANK], count;
    contents contents;
    holding holding;
    given_input given;      // of file(PATH)
    int operand;            // of the case's op; NO_OPERAND for scratch
    int64_t scratch_offset; // in bytes
} kernel_tensor;

// A reference that is not built in: a Python function, or files of results.
typedef struct outside_reference {
    char script[PATH_MAX], function[VALUE_WORD_BYTES];
    bool has_tanh, has_log;            // in the kernel's source
    struct conditioning *conditioning; // of the function, while the case is being checked
    double *results[OP_MAX_OPERANDS];  // from files
    bool has_narrow_results;           // which are not all f64 or integers
} outside_reference;

// What a file's expressions may know of the machine.
typedef struct kernel_host {
    assay_device *device;
    int subgroup_size; // 0 without subgroups
    int compute_units; // 0 if the device does not say
    const char *python;
} kernel_host;

// A case's launches as they are checked: see variant_launches.
typedef struct watched_kernel {
    expansion source; // whose origins are the case's own
    custom_launch launches[KERNEL_MAX_ENTRIES];
    dispatch dispatches[KERNEL_MAX_ENTRIES];
    plan plan;
} watched_kernel;

// Its parts point to each other, so it is never moved.
typedef struct kernel_case {
    op op; // for an outside reference. It is first, so that its functions can find the rest
    test_case test_case;
    variant variant; // with a refusal if a `require` is false, and then little else is filled in

    const kernel_file *file;
    const kernel_host *host;
    kernel_point point;
    setting labels[POINT_MAX_NAMES];
    variable variables[KERNEL_MAX_NAMES];
    scope scope;

    int tensor_count;
    kernel_tensor tensors[KERNEL_MAX_TENSORS];
    scratch_tensor scratch[KERNEL_MAX_TENSORS];
    outside_reference outside;

    int launch_count;
    custom_launch launches[KERNEL_MAX_ENTRIES], params;
    dispatch dispatches[KERNEL_MAX_ENTRIES];
    expansion source;
    text options, refusal;
    plan plan;
    watched_kernel watched;
    bool is_unrolled; // see hints.h

    // Only for a file in Python: see function.h.
    bridge *python;
    void (*fill_scratch)(const variant *self, uint8_t *scratch);
} kernel_case;

// `python` may be NULL. This launches a kernel, to learn the size of a subgroup.
assay_status kernel_host_new(kernel_host *self, assay_device *device, const char *python,
                             assay_error *error);

// `file` and `host` must outlive the case. Free it even after a failure. Nothing is compiled yet.
assay_status kernel_case_new(const kernel_file *file, const kernel_point *point,
                             const kernel_host *host, kernel_case **result, assay_error *error);
void kernel_case_free(kernel_case *self);

static inline subject kernel_case_subject(const kernel_case *self) {
    return (subject){.kind = SUBJECT_KERNEL, .variant = &self->variant, .python = self->python};
}

// Why the case is skipped; NULL if it is not.
static inline const char *kernel_case_refusal(const kernel_case *self) {
    return self->variant.form == VARIANT_LAUNCHES ? self->variant.launches.refusal : NULL;
}

// arithmetic.c: `math=fast` does not say what a user's code rounds, so it is allowed all that our
// own variants do.
void arithmetic_allow_fast_math(arithmetic *self, bool has_quantized_operand);

// launches.c: makes both plans from the launches, and again whenever a source has changed.
void plan_dispatches(kernel_case *self);

// launches.c: has a long compile call `progress` now and then, to show that nothing hangs.
void kernel_case_show_progress(kernel_case *self, void progress(void));

// launches.c: compiles one of its launches, and runs nothing. A mistake that only the compiled
// kernel shows is blamed on its line. Free the report's texts even after a failure.
assay_status kernel_case_compile(const kernel_case *self, int index, compile_report *report,
                                 assay_error *error);
