// Cases that run one after another on a device, where one may read what another wrote. A single
// case is a chain of one link; a decoder layer is a longer one.
//
// Every output has memory of its own. So after a run each link can be judged against its own
// reference on the inputs that it really had, and no error bound has to span two ops.
#pragma once

#include "harness/check/checker.h"

enum { CHAIN_MAX_LINKS = 20, LINK_MAX_WIRES = 4 };

// An input that is the very memory of another link's operand: of an earlier link, if it is an
// output. Both are plain, and have one type and count of values.
typedef struct wire {
    int input, from_link, from_operand;
} wire;

typedef struct wiring {
    int count;
    wire wires[LINK_MAX_WIRES];
} wiring;

#define WIRING(...)                                                                                \
    {                                                                                              \
        sizeof((wire[]){__VA_ARGS__}) / sizeof(wire), {                                            \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

typedef struct chain_link {
    checker *checker;
    const char *label; // names it in a failure; NULL for a single case
    wiring wiring;
    rig rig;
    const variant *variant; // that it was last recorded with
} chain_link;

typedef struct chain {
    assay_device *device;
    int count;
    chain_link links[CHAIN_MAX_LINKS];
    int copies; // of all the operands, once it is placed
} chain;

chain chain_of_one(checker *checker);

// The fewest bytes that a run must move, and the device memory that one copy takes.
double chain_bytes(const chain *self);
int64_t chain_copy_bytes(const chain *self);

// Whether a run overwrites its own inputs, so that a second would not be the same.
bool chain_works_in_place(const chain *self);

// Makes room on the device. Release it even after a failure.
assay_status chain_place(chain *self, int copies, assay_error *error);
void chain_release(chain *self);

// Draws the inputs that the checkers' seeds stand for, or `fresh` ones that no kernel has seen.
void chain_draw(chain *self, bool fresh);

// Fills every copy with those inputs, and the outputs with plausible numbers.
assay_status chain_load(chain *self, bool only_written, assay_error *error);

// Records one run on a copy. A single case gets the subject's variant; in a longer chain the
// library chooses, as it would for an engine.
void chain_record(chain *self, assay_batch *batch, int copy, const subject *subject);

// Judges what a copy holds now, up to the first link that is wrong.
assay_status chain_judge(chain *self, int copy, subject *subject, assay_error *error);
