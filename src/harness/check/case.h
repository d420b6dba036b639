// A case is one call of an op, described by `name=value` settings and with no data yet.
#pragma once

#include "base/text.h"
#include "harness/check/contents.h"
#include "harness/check/pattern.h"
#include "ops/scales.h"

typedef enum layout {
    LAYOUT_USUAL, // packed, for weights that the device packs; otherwise plain
    LAYOUT_PLAIN,
    LAYOUT_PACKED,     // as assay_pack leaves it on this device, which may be plain
    LAYOUT_TRANSPOSED, // the last two axes swapped in memory
    LAYOUT_PADDED,     // gaps between rows, which stay aligned
    LAYOUT_UNALIGNED,  // gaps between rows, and neither they nor the start aligned
} layout;

// Any other way for an operand to lie in memory. No setting gives one: tests draw them.
typedef struct spacing {
    int64_t gaps[ASSAY_MAX_RANK]; // values that are added to each axis's stride
    unsigned repeated;            // a bit for each of an input's own axes whose stride is 0
    size_t offset;
} spacing;

extern const char *const layout_names[], *const math_names[]; // each ends with NULL

typedef struct given_input given_input; // see given.h

typedef struct case_operand {
    bool present;
    assay_type type;
    layout layout;
    spacing spacing;
    scaling scaling;          // if it holds scales
    unsigned broadcast;       // AXIS_BITs on which it has size 1
    const given_input *given; // its values, if they come from a file

    // Only from a kernel file: its name there, its contents, and for each of its axes there, which
    // are also its order in memory, the operand's own axis.
    const char *name;
    contents contents;
    holding holding;
    bool is_read_exactly; // an f64 or i64, by a reference that is not built in
    int rank, axes[ASSAY_MAX_RANK];
} case_operand;

typedef struct setting {
    char name[40], value[40];
    bool is_number;
    bool is_default; // leaving it out gives the same case
} setting;

// A kernel file's scratch tensor, which has a guard on each side.
typedef struct scratch_tensor {
    const char *name;
    int64_t offset, bytes; // in the variant's scratch
} scratch_tensor;

enum { NO_OPERAND = -1 };

typedef struct test_case {
    const op *op;
    int64_t axes[OP_MAX_AXES];
    case_operand operands[OP_MAX_OPERANDS];
    double parameters[OP_MAX_PARAMETERS];
    assay_math math;
    bool invariant, unfused;
    int in_place;    // the input that the output replaces, or NO_OPERAND
    pattern pattern; // the first to be checked, and the one that is timed

    // What the settings named, as opposed to defaults.
    unsigned axes_set, types_set;
    bool math_set, pattern_set;

    bool has_far_guards; // it is for a user's code, whose stray writes may land anywhere

    // Only from a kernel file.
    unsigned patterns_left_out; // a bit for each; `pattern` is always checked
    double eps;                 // what the file calls so, for a reference that has no parameters
    bool is_double;             // all its floats are f64, and so must its arithmetic be
    bool seeks_maximum;         // its source takes a maximum and an exponential, as a softmax does
    const setting *labels;      // shown in place of the op's own settings
    int label_count;
    const scratch_tensor *scratch;
    int scratch_count;
    double flops, bytes; // for throughput, in place of the op's counts; 0 to take those
} test_case;

test_case case_default(const op *op);

// Applies one setting. The error for an unknown name lists the known ones.
assay_status case_set(test_case *self, const char *name, const char *value, assay_error *error);

// Once an input has its type: it has scales if it needs them, unless a setting has named those.
void case_imply_scales(test_case *self, int operand);

// An operand as its user knows it: by a kernel file's name and axes, or else by the op's.
typedef struct shown_axes {
    int rank, axes[ASSAY_MAX_RANK];
} shown_axes;

// Which of the op's axes an operand's axis `own` is.
int case_operand_axis(const test_case *self, int operand, int own);

const char *case_operand_name(const test_case *self, int operand);
shown_axes case_shown_axes(const test_case *self, int operand);

// Whether a run needs an output to hold something first, and so spoils it for the next.
bool case_is_prefilled(const test_case *self, int operand);

enum { CASE_MAX_SETTINGS = 64 };

// The settings that make this case, in a fixed order. Returns how many.
int case_settings(const test_case *self, setting settings[CASE_MAX_SETTINGS]);

// Appends "m=1 n=33 k=96 w=q4_0": the settings that are not defaults.
void case_describe(const test_case *self, text *out);

// Whether two cases have the same op and settings.
bool cases_are_equal(const test_case *first, const test_case *second);

typedef struct case_list {
    test_case *cases;
    int count;
} case_list;

assay_status case_list_add(case_list *self, const test_case *next, assay_error *error);

// Appends a case for each combination of settings such as "m=1,8", with the last varying fastest.
assay_status case_list_sweep(case_list *self, const op *op, const char *const *settings,
                             int setting_count, assay_error *error);

// The same for each of `lines`, whose settings are separated by spaces. `lines` ends with NULL.
assay_status case_list_add_lines(case_list *self, const op *op, const char *const *lines,
                                 assay_error *error);

void case_list_free(case_list *self);

// A case laid out for a device, with each tensor as if at the start of a buffer of its own.
typedef struct case_layout {
    op_call call;
    problem problem;
    view plain[OP_MAX_OPERANDS]; // the problem's views before any packing
    int home[OP_MAX_OPERANDS];   // the operand whose memory this one uses: itself, unless in place
} case_layout;

assay_status case_lay_out(const test_case *self, packing device_packing, case_layout *layout,
                          assay_error *error);
