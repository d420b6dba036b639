// What the readers of a kernel file's lines share.
#pragma once

#include "harness/kernel_file/case.h"

// Reads what follows a keyword, for one case.
typedef assay_status line_reader(kernel_case *self, expression_reader *reader, assay_error *error);

// The one that lines now speak of.
static inline custom_launch *current_launch(kernel_case *self) {
    return &self->launches[self->launch_count - 1];
}

static inline bool has_feature(const kernel_case *self, language_feature feature) {
    return self->file->language->features & feature;
}

// lines.c
assay_status check_keyword(const char *name, assay_error *error);
assay_status read_lines(kernel_case *self, assay_error *error);
assay_status define_name(kernel_case *self, const char *name, value value, assay_error *error);

// Takes a type's name that has a dot in it, such as torch.float16, and gives our own.
bool take_dotted_type(expression_reader *reader, char name[VALUE_WORD_BYTES]);

// points.c: a number, or a word such as the name of a type.
assay_status read_point_value(expression_reader *reader, value *result, assay_error *error);

// tensors.c
line_reader read_in, read_out, read_inout, read_scratch;
kernel_tensor *find_tensor(kernel_case *self, const char *name);
// Makes the tensor an operand of the case. Its axis i is the operand's axis `axes[i]`.
void assign_tensor(kernel_case *self, kernel_tensor *tensor, int operand, const int *axes);

// headers.c: appends the source, and the user's own headers that it includes.
void add_source_and_headers(const kernel_case *self, text *out);

// values.c
// Whether the tensor's type can store its stated contents.
assay_status check_contents(const kernel_tensor *tensor, assay_error *error);
// Has an integer tensor held by its bits, so that all 32 count. A built-in op could not read that.
assay_status hold_exactly(kernel_tensor *tensor, assay_error *error);
assay_status keep_scratch_contents(kernel_case *self, kernel_tensor *tensor, assay_error *error);

// arguments.c
line_reader read_params, read_args, read_constants;
assay_status add_usual_arguments(kernel_case *self, custom_launch *launch, assay_error *error);

// launches.c
line_reader read_entry, read_setup, read_grid, read_threads, read_block, read_block_names,
    read_shared, read_options;
bool has_launcher(const kernel_case *self);
assay_status plan_launches(kernel_case *self, assay_error *error);

// arithmetic.c
void declare_arithmetic(kernel_case *self);

// built_in.c, outside.c and stored.c
line_reader read_built_in, read_python, read_npy;
// Makes the case's op, all but its reference, out of the file's tensors.
assay_status make_outside_op(kernel_case *self, assay_error *error);
// Widens the bounds of a row of an output that is quantized.
void allow_for_quantizing(const view *output, expected *row);

static inline kernel_case *owner_of(const problem *problem) {
    return (kernel_case *)problem->op;
}

// reading.c
bool at_end(const expression_reader *reader);
assay_status expect_end(const expression_reader *reader, assay_error *error);
assay_status read_real(expression_reader *reader, double *result, assay_error *error);
assay_status read_whole(expression_reader *reader, const char *what, int64_t low, int64_t high,
                        int64_t *result, assay_error *error);
// Moves past a run of anything but white space, or one in double quotes. Gives its length.
size_t take_word(expression_reader *reader, const char **start);

// Whether a name of a point is for the checker, whatever the file makes of it.
static inline bool is_checker_setting(const char *name) {
    return strcmp(name, "math") == 0 || strcmp(name, "data") == 0;
}
