// A line on the terminal that says what a long wait is for. A short wait shows nothing, and nor
// does any if standard error is not a terminal.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

typedef struct waiting {
    const char *task;
    atomic_int percent; // of the task; below 0 if that is not known
    bool is_running;
    bool has_ended;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t ended;
} waiting;

// Nothing else may write to the terminal until the wait ends. Ending it again does nothing.
void waiting_begin(waiting *self, const char *task);
void waiting_end(waiting *self);

// From any thread. `user` is the wait.
void waiting_advance(double share, void *user);
