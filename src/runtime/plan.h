// Variants, and the dispatches that they plan. Planning needs no device, so a machine without a GPU
// can test the choice of variant and compile every kernel.
#pragma once

#include <stdatomic.h>

#include "ops/op.h"

typedef struct capabilities {
    int compute_units;
    int clustered_units;   // those that the largest clusters of groups can fill, a group to each
    int architecture;      // of a GPU, by its maker's numbers: 80, 90, ...
    int shared_bytes;      // the most that one group of threads may have
    bool dependent_launch; // a kernel may start before the one ahead of it has ended
    bool simd;             // CPU: AVX2 with FMA and F16C, or NEON
    bool avx512;           // its F, BW, DQ and VL parts
    bool dot_product;      // AVX-512 VNNI, or NEON's extension
    bool is_simulated;     // it gives verdicts, never times
    packing packing;       // what assay_pack gives for the weights that fit it

    // Of a portable interface, under which devices differ most.
    bool subgroups, subgroup_barrier, f16, packed_dot, is_emulated;
    bool slows_when_idle;  // its driver lowers the clock between bursts of work
    bool many_registers;   // a thread is known to have room for 128 sums
    int storage_bindings;  // the most that a kernel may have
    int64_t binding_bytes; // the most that one may hold
    int64_t loop_limit;    // a thread's loops end, silently, after so many rounds; 0 for no limit
} capabilities;

enum { PLAN_MAX_DISPATCHES = 8, DISPATCH_MAX_DEFINES = 48, DISPATCH_MAX_ARGUMENTS = 40 };

// A name that a GPU kernel is compiled with.
typedef struct define {
    char name[24], value[24];
} define;

typedef enum argument_kind {
    ARGUMENT_TENSOR,     // `integer` is the operand
    ARGUMENT_SCRATCH,    // `integer` is an offset in bytes
    ARGUMENT_CLAMP_FLAG, // the address of an i32 to set to 1; only for an op that `may_clamp`
    ARGUMENT_TILE_MAP,   // `integer` is the operand
    ARGUMENT_I32,
    ARGUMENT_I64,
    ARGUMENT_F32,
} argument_kind;

enum { SCRATCH_OPERAND = -1 };
enum { SCRATCH_ALIGNMENT = 256 }; // the most that any device asks of a binding

// While a user's kernel is checked, a write within this reach of a tensor meets its far guard.
enum { GUARD_REACH = 1 << 20, FAR_GUARD_BYTES = GUARD_REACH + 4096 };

typedef struct argument {
    argument_kind kind;
    float real;
    int64_t integer;

    // For a back end that generates the code that reaches a tensor:
    const char *name;
    int run;         // how many neighbouring values the kernel moves at once
    bool transposed; // it sees the last two axes swapped

    int box_lines; // of a tile map
} argument;

// What a CPU kernel is given.
typedef struct host_task {
    const problem *problem;
    void *scratch;       // the plan's, shared by all threads
    void *workspace;     // the dispatch's `shared_bytes`, for this thread alone; 64-byte aligned
    atomic_int *clamped; // to set to 1, for an op that `may_clamp`
    const void *context; // the dispatch's
} host_task;

// Does the groups [begin, end) of a dispatch. Its results must not depend on how they are divided.
typedef void host_kernel(const host_task *task, int64_t begin, int64_t end);

typedef struct custom_launch custom_launch; // see custom.h

typedef struct dispatch {
    const char *source, *entry;  // on a GPU: an embedded file, and a kernel in it
    host_kernel *function;       // on the CPU
    const void *context;         // for that function: static data that the plan has chosen
    const custom_launch *custom; // instead of `source`, and of the defines and arguments
    int64_t groups;
    int threads;         // in a group
    int shared_bytes;    // for a group, beyond what the kernel declares
    bool joins_previous; // is meant to run beside the dispatch before it: see `dependent_launch`
    bool overflowed;     // something did not fit, so the plan is refused
    int define_count, argument_count;
    define defines[DISPATCH_MAX_DEFINES];
    argument arguments[DISPATCH_MAX_ARGUMENTS];

    // For a language with no float64: a table that the host works out for the kernel, once.
    void (*fill_constants)(const problem *problem, uint32_t *words);
    int64_t constant_bytes;
} dispatch;

typedef struct plan {
    int dispatch_count;
    const dispatch *borrowed; // in place of `dispatches`: a user's kernel may have more
    int64_t scratch_bytes;    // undefined at the start of the op
    view scratch_tensor;      // optional: how its start is seen as the operand SCRATCH_OPERAND
    double probe_flops;       // the work that an arithmetic probe does

    // Set by variant_plan, in place of all the rest, if some of the call's fusions must be
    // lowered. The variant then runs the core of it, and the device's other ops the rest.
    unsigned lowered;
    int64_t temporary_bytes;

    dispatch dispatches[PLAN_MAX_DISPATCHES]; // last, for plan_used_bytes
} plan;

// Most plans use a small part of their room. A copy of this many bytes is a whole one.
static inline size_t plan_used_bytes(const plan *self) {
    int count = self->borrowed || self->dispatch_count == 0 ? 1 : self->dispatch_count;
    return offsetof(plan, dispatches) + (size_t)count * sizeof(dispatch);
}

static inline const dispatch *plan_dispatch(const plan *self, int index) {
    return (self->borrowed ? self->borrowed : self->dispatches) + index;
}

// Fills in a zeroed `plan` and returns NULL, or returns why it refuses.
typedef const char *planner(const problem *problem, const capabilities *device, plan *plan);

// Two variants in one list that declare the same order of summation give the same bits. These are
// the orders that any list may use; it numbers its others from ORDER_LOCAL.
enum {
    ORDER_UNKNOWN,    // a user's kernel or a peer, which promises nothing
    ORDER_NO_SUMS,    // each result is computed alone
    ORDER_SEQUENTIAL, // one running float32 sum
    ORDER_OF_PARTS,   // those of the ops that the call is lowered to
    ORDER_LOCAL,
};

typedef struct variant variant;

// How a batch runs a variant.
typedef enum variant_form {
    VARIANT_PLANS,    // by the dispatches that `plan` gives
    VARIANT_CALLS,    // by a function of the host's. `plan` only says whether it takes the problem
    VARIANT_LAUNCHES, // by a user's kernels, which are made for one problem. It has no `plan`
} variant_form;

typedef struct variant_launches {
    const plan *plan;
    const char *refusal; // NULL unless it does not take its problem

    // Optional: the plan on operands that have far guards. Its scratch has them too, and its code
    // may be changed so that a stray write cannot miss them.
    const plan *watched;

    // Optional: writes what its scratch must hold whenever it starts.
    void (*fill_scratch)(const variant *self, uint8_t *scratch);
} variant_launches;

struct variant {
    const char *name; // NULL ends a list
    const char *summary;
    int order; // of summation
    arithmetic arithmetic;
    planner *plan;

    // The fusions that its kernels do. `plan` never sees another, and may refuse these too: they
    // are then lowered. For the same bits, that must not depend on the rows any more than the order
    // does.
    unsigned fuses;

    bool takes_scales; // and the f8_e4m3 inputs that have them, which `plan` otherwise never sees

    // Only for a variant that is kept to teach a mistake, and is never chosen: why its values can
    // be wrong.
    const char *flaw;

    variant_form form;
    union {
        // VARIANT_CALLS: does the work on the back end's stream.
        assay_status (*call)(const variant *self, const problem *problem, void *stream,
                             assay_error *error);
        variant_launches launches; // VARIANT_LAUNCHES
    };
};

// The last variant of an op that is all fusion. Its lowering has no core, so it has no `plan`.
#define LOWERED_VARIANT                                                                            \
    { .name = "plain", .summary = "the plain ops, one after another", .order = ORDER_OF_PARTS }

static inline bool variant_needs_fast_math(const variant *self) {
    return self->arithmetic.activation_roundoff > 0 || self->arithmetic.weight_roundoff > 0 ||
           self->arithmetic.block_roundoff > 0 || self->arithmetic.short_sums;
}

// Plans `problem` with this variant. Returns NULL, or why it refuses.
const char *variant_plan(const variant *self, const problem *problem, const capabilities *device,
                         plan *plan);

// The last of a back end's list is its plain variant. It takes any valid call, and forcing it makes
// every part of a lowered call plain too. NULL for an empty list.
const variant *variant_plain(const variant *list);

// Finds the variant called `name` in a list.
assay_status variant_find(const variant *list, const char *name, const variant **result,
                          assay_error *error);

// The first variant of a best-first list that accepts; NULL if none does.
const variant *variant_choose(const variant *list, const problem *problem,
                              const capabilities *device, plan *plan);

// ---- For writing plans: dispatch.c ----

dispatch *plan_gpu_kernel(plan *self, const char *source, const char *entry, int64_t groups,
                          int threads);
dispatch *plan_host_kernel(plan *self, host_kernel *function, int64_t groups);

void dispatch_define(dispatch *self, const char *name, int64_t value);
void dispatch_define_word(dispatch *self, const char *name, const char *value);

// Equal for dispatches of the same source, entry and defines, which can share a compiled kernel.
uint64_t dispatch_kernel_key(const dispatch *self);

// The kernel's arguments, in order. An operand x also defines X_TYPE, which is its storage type,
// "packed_TYPE" or "absent", and X_ALIGNED: whether its rows are whole 16-byte vectors. One that
// has scales is "scaled_TYPE", or "grouped_TYPE" if they vary along its rows.
void dispatch_argument(dispatch *self, argument next);
void dispatch_tensor(dispatch *self, const problem *problem, int operand);
void dispatch_tensor_as(dispatch *self, const char *name, const problem *problem, int operand);
void dispatch_scratch(dispatch *self, int64_t offset);
void dispatch_scratch_tensor(dispatch *self);
void dispatch_clamp_flag(dispatch *self);
void dispatch_i32(dispatch *self, int64_t value);
void dispatch_i64(dispatch *self, int64_t value);
void dispatch_f32(dispatch *self, double value);
void dispatch_f64(dispatch *self, double value);

// The op's axes as i64, then its parameters: floats as f32, integers as i64 and the others as i32.
// Those of fusions are left out.
void dispatch_numbers(dispatch *self, const problem *problem);

// Hopper: describes an operand of three or four axes to TMA, which is to fetch
// boxes of `box_lines` lines of 128 bytes. Lines run along the last axis and follow each other
// along the second; `transposed` swaps those two, for three axes.
void dispatch_tile_map(dispatch *self, int operand, bool transposed, int box_lines);

// Every operand but those of fusions and the scales, then those numbers.
void dispatch_problem(dispatch *self, const problem *problem);

// What that leaves out but scales: the fusions' operands, and their float parameters. A word is
// defined by its number, as GATE is.
void dispatch_fusions(dispatch *self, const problem *problem);
