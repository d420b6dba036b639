// Kernels that a user wrote. Unlike ours they have no prelude and no generated accessors: they get
// bare memory and values, on a grid of their own.
#pragma once

#include "base/template.h"
#include "runtime/plan.h"

enum {
    CUSTOM_MAX_ARGUMENTS = 48,
    CUSTOM_MAX_CONSTANTS = 32,
    CUSTOM_MAX_VALUE_BYTES = 512,
};

typedef enum custom_home { CUSTOM_OPERAND, CUSTOM_SCRATCH, CUSTOM_VALUES } custom_home;

typedef struct custom_argument {
    char name[VALUE_WORD_BYTES]; // for messages
    custom_home home;
    int operand;
    int64_t offset, bytes; // in the operand, the plan's scratch or the launch's `values`
    int64_t guard_bytes;   // after it in the scratch; an operand's buffer has its own
    char type[16]; // of a tensor's values or of a scalar, such as "u32"; empty for bare bytes
    bool holds_integers;

    // The declaration that it is bound to, in a language that has `bind`.
    int group, binding;
    bool has_index; // the user chose its `binding`
    bool writable;
    char declared[VALUE_WORD_BYTES];
} custom_argument;

// A function constant. It takes the type that the source gives it.
typedef struct custom_constant {
    char name[VALUE_WORD_BYTES]; // empty if it goes by its index
    int index;
    bool is_real;
    int64_t integer;
    double real;
} custom_constant;

struct custom_launch {
    const expansion *source;
    const custom_launch *unwatched; // NULL, or the same with less added, for a compiler's errors
    const char *options;            // for the compiler, each ended by a newline
    char entry[256];                // empty for the only one in the source
    bool is_launcher;               // the entry is a host function, so there is no grid
    char setup[256];                // a statement that runs once before a launcher does
    bool is_from_file;              // so a compiler may run as a process of its own
    void (*progress)(void);         // may be NULL; called now and then during a long compile
    uint32_t grid[3], block[3];
    bool grid_is_threads; // and not groups
    int shared_bytes;
    int constant_count;
    custom_constant constants[CUSTOM_MAX_CONSTANTS];
    int argument_count, value_bytes;
    custom_argument arguments[CUSTOM_MAX_ARGUMENTS];
    uint8_t values[CUSTOM_MAX_VALUE_BYTES];
    bool pads_values; // they are a C struct, which may be padded past its last member
    uint64_t key;     // from custom_dispatch: launches with the same one share their compiled code
};

// Replaces comments like C's with spaces, so that what is left can be searched for code.
void custom_blank_comments(char *code, bool comments_nest);

// Replaces [begin, end) with spaces. Newlines stay, so that every line keeps its number.
void custom_blank(char *begin, const char *end);

// "x, weight, y", for a message.
words custom_names(const custom_argument *arguments, int count);

// The dispatch of a launch that is complete, which points to it.
dispatch custom_dispatch(custom_launch *self);

// Has the device compile such a launch, and runs nothing.
assay_status custom_compile(assay_device *device, custom_launch *self, assay_error *error);
