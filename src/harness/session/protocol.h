// What a session and its child say to each other, over a socket:
//
//     child    its greeting
//     parent   the session's options
//     child    an empty report, with an error if it could not start
//     parent   a request              these two
//     child    progress, and a report are repeated
//
// Structs go as they lie in memory, so the greeting makes sure that both sides lay them out alike.
#pragma once

#include "harness/session/session.h"

enum { CHILD_CHANNEL = 9 }; // the descriptor of the child's end

// Each message of the child's begins with one of these, as a byte. Progress has nothing more.
typedef enum message_kind { MESSAGE_PROGRESS, MESSAGE_STRUCT } message_kind;

// This one must never change.
typedef struct greeting {
    char version[32];
    uint64_t layout; // a hash of the sizes of the other structs
} greeting;

greeting greeting_of_this_build(void);

// A case, and the parts of the runner that change between the stages of tuning.
typedef struct request {
    int case_index;
    uint64_t fingerprint, seed;
    double seconds;
    bool is_alone, every_pattern;
} request;

// The child reads the file and the tuning records for itself, and may do so much later.
uint64_t kernel_case_fingerprint(const kernel_case *kernel);

// A result, whose pointers mean nothing to the parent, and what it takes to restore them.
typedef struct report_row {
    result result;
    timing timing;
    char subject_name[64]; // of a variant or a peer
    int culprit;           // an operand, or NO_OPERAND
} report_row;

typedef struct report {
    assay_error error;
    int count;
    report_row rows[MOST_SUBJECTS];
} report;

// With a problem, these take the place of those two.
typedef struct task_request {
    char solution[PATH_MAX];
    int case_index;
} task_request;

typedef struct task_report {
    assay_error error;
    task_outcome outcome;
    bool lost_device; // so the process can do no more
} task_report;

// False if the other side has gone.
bool channel_send(int channel, const void *data, size_t bytes);
bool channel_receive(int channel, void *data, size_t bytes);

// The strings that are received are allocated, and are to be freed even after a failure.
bool options_send(int channel, const session_options *options);
bool options_receive(int channel, session_options *options);
void options_free_received(session_options *options);
