#include "base/team.h"

#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/sizes.h"

// Waking a sleeper costs tens of microseconds, which is longer than most ops of a small model.
#define SPIN_US 200.0

// On a busy machine the awaited thread is often not running, and spinning only keeps it waiting.
// After so many spins in vain, one wait in so many is a spin, until one of those pays.
enum { MOST_VAIN_SPINS = 16 };

// What glibc usually gives a thread. macOS would give 512 KiB, and musl 128.
#define STACK_BYTES (8 * MIB)

enum { LINE_BYTES = 128 }; // Apple's; x86 has half of it, but fetches lines in pairs

// The team's counters only ever grow. Each member knows what they will be once it has caught up.
// Every access is sequentially consistent: that publishes a dispatch's results on any architecture,
// and keeps a sleeper and its waker from missing each other.
typedef struct worker {
    _Alignas(LINE_BYTES) team *team;
    int member;
    pthread_t thread;
    int64_t arrivals, items;
} worker;

typedef _Atomic int64_t counter;

struct team {
    // Each on a cache line of its own: waiters poll one while the others are being updated.
    _Alignas(LINE_BYTES) counter arrivals;
    _Alignas(LINE_BYTES) counter items_taken;
    _Alignas(LINE_BYTES) counter items_done;

    _Alignas(LINE_BYTES) int size;
    pid_t process; // that has the workers
    atomic_int sleepers;
    atomic_uint sleeps_in_a_row;
    bool may_spin; // not with more threads than processors: it would hold up whoever is awaited
    pthread_mutex_t turn, sleep;
    pthread_cond_t wake;
    team_job *job; // NULL tells the workers to leave
    void *context;
    worker workers[];
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb"); // `yield` does not wait at all on a core with one thread
#endif
}

static bool spin_until(const counter *count, int64_t target) {
    for (double deadline = clock_us() + SPIN_US; clock_us() < deadline;)
        for (int i = 0; i < 32; i++, relax())
            if (*count >= target)
                return true;
    return false;
}

static void await(team *self, const counter *count, int64_t target) {
    if (*count >= target)
        return;
    unsigned sleeps = self->sleeps_in_a_row;
    if (self->may_spin && (sleeps < MOST_VAIN_SPINS || sleeps % MOST_VAIN_SPINS == 0) &&
        spin_until(count, target)) {
        if (sleeps > 0)
            self->sleeps_in_a_row = 0;
        return;
    }
    self->sleeps_in_a_row++;
    pthread_mutex_lock(&self->sleep);
    self->sleepers++;
    while (*count < target)
        pthread_cond_wait(&self->wake, &self->sleep);
    self->sleepers--;
    pthread_mutex_unlock(&self->sleep);
}

// Whoever brings the count to its target wakes those who sleep.
static void advance(team *self, counter *count, int64_t amount, int64_t target) {
    if (atomic_fetch_add(count, amount) + amount == target && self->sleepers > 0) {
        pthread_mutex_lock(&self->sleep);
        pthread_cond_broadcast(&self->wake);
        pthread_mutex_unlock(&self->sleep);
    }
}

void team_meet(team *self, int member) {
    int64_t target = self->workers[member].arrivals += self->size;
    advance(self, &self->arrivals, 1, target);
    await(self, &self->arrivals, target);
}

static void *work(void *argument) {
    worker *self = argument;
    fesetenv(FE_DFL_ENV);
    // start_workers holds this lock until the team's size is final.
    pthread_mutex_lock(&self->team->sleep);
    pthread_mutex_unlock(&self->team->sleep);
    for (;;) {
        team_meet(self->team, self->member);
        if (!self->team->job)
            return NULL;
        self->team->job(self->team->context, self->member);
        team_meet(self->team, self->member);
    }
}

// Also in a child of fork, which has none of its parent's workers, and finds the counters and the
// lock as those left them. After a failure the team is smaller, and the result is its errno.
static int start_workers(team *self, int size) {
    self->process = getpid();
    self->size = 1;
    self->arrivals = 0;
    self->items_taken = 0;
    self->items_done = 0;
    self->sleepers = 0;
    self->workers[0] = (worker){0};
    pthread_mutex_init(&self->sleep, NULL);
    pthread_cond_init(&self->wake, NULL);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int failure = pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_mutex_lock(&self->sleep);
    while (self->size < size && !failure) {
        worker *next = &self->workers[self->size];
        *next = (worker){.team = self, .member = self->size};
        failure = pthread_create(&next->thread, &attributes, work, next);
        self->size += !failure;
    }
    pthread_mutex_unlock(&self->sleep);
    pthread_attr_destroy(&attributes);
    return failure;
}

assay_status team_new(int size, team **result, assay_error *error) {
    size_t bytes =
        (size_t)round_up((int64_t)(sizeof(team) + (size_t)size * sizeof(worker)), LINE_BYTES);
    team *self = aligned_alloc(LINE_BYTES, bytes);
    if (!self)
        return FAIL_NO_MEMORY(error);
    memset(self, 0, bytes);
    self->may_spin = size <= machine_threads();
    pthread_mutex_init(&self->turn, NULL);
    int failure = start_workers(self, size);
    if (failure) {
        team_free(self);
        return FAIL(error, ASSAY_ERROR_MEMORY, "cannot start %d threads: %s", size,
                    strerror(failure));
    }
    *result = self;
    return ASSAY_OK;
}

void team_free(team *self) {
    if (!self)
        return;
    if (self->process != getpid())
        start_workers(self, 1);
    self->job = NULL;
    team_meet(self, 0);
    for (int member = 1; member < self->size; member++)
        pthread_join(self->workers[member].thread, NULL);
    pthread_mutex_destroy(&self->turn);
    pthread_mutex_destroy(&self->sleep);
    pthread_cond_destroy(&self->wake);
    free(self);
}

void team_run(team *self, team_job *job, void *context) {
    // A caller that flushed subnormals to zero would give its own ranges other bits than the rest.
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&self->turn);
    if (self->process != getpid())
        start_workers(self, self->size);
    self->job = job;
    self->context = context;
    team_meet(self, 0);
    job(context, 0);
    team_meet(self, 0);
    pthread_mutex_unlock(&self->turn);
    fesetenv(&callers);
}

void team_share(team *self, int member, int64_t count, team_task *task, void *context) {
    int64_t end = self->workers[member].items += count, first = end - count;
    // Long ranges first, which stream well. Then ever shorter ones, so that all end together even
    // if one processor is slow.
    int64_t shares = self->size > 1 ? 2 * self->size : 1, done = 0;
    for (int64_t taken = self->items_taken; taken < end;) {
        int64_t range = ceil_div(end - taken, shares);
        if (!atomic_compare_exchange_weak(&self->items_taken, &taken, taken + range))
            continue;
        task(context, taken - first, taken - first + range, member);
        done += range;
        taken = self->items_taken;
    }
    if (done)
        advance(self, &self->items_done, done, end);
    await(self, &self->items_done, end);
}

typedef struct loop {
    team *team;
    int64_t count;
    team_task *task;
    void *context;
} loop;

static void run_loop(void *context, int member) {
    loop *self = context;
    team_share(self->team, member, self->count, self->task, self->context);
}

void team_for(team *self, int64_t count, team_task *task, void *context) {
    team_run(self, run_loop, &(loop){self, count, task, context});
}
