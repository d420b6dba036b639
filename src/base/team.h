// A team of threads that work through one job at a time. The calling thread is member 0.
#pragma once

#include "base/error.h"

enum { TEAM_MAX_SIZE = 1024 };

typedef struct team team;

assay_status team_new(int size, team **result, assay_error *error);
void team_free(team *self);

// Runs `job` on every member, in the default floating-point modes, and returns when all have
// finished. Callers take turns. In a child of fork, the first job starts new threads.
typedef void team_job(void *context, int member);
void team_run(team *self, team_job *job, void *context);

// Inside a job, called by every member alike: shares out items [0, count) in ranges, and returns
// when all of them are done. It waits for the items and not for the members, so one that has lost
// its processor between two shares holds nobody up.
typedef void team_task(void *context, int64_t begin, int64_t end, int member);
void team_share(team *self, int member, int64_t count, team_task *task, void *context);

// Likewise: returns when every member has called it.
void team_meet(team *self, int member);

// A job that is one team_share.
void team_for(team *self, int64_t count, team_task *task, void *context);
