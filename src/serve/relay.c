#include "serve/relay.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

// One choice of a job, which is one request of the engine's.
typedef struct lane {
    relay_job *job;
    assay_request request;
    int64_t id; // 0 until it is added
    bool is_cancelled, has_ended;
    double last_token_us; // 0 before the first
} lane;

struct relay_job {
    engine_relay *relay;
    double start_us;
    bool wants_each_token; // otherwise only an end wakes its thread
    relay_job *next;       // among those that are posted

    text fetched; // the connection's own
    size_t fetched_offset;

    pthread_mutex_t lock; // of the rest
    pthread_cond_t changed;
    text mail; // of `drawn`, each without the unused part of its `top`
    assay_error failure;
    bool is_posted;
    int live_count, lane_count;
    lane lanes[];
};

static void wait_up_to(pthread_cond_t *condition, pthread_mutex_t *lock, int wait_ms) {
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    long nanoseconds = end.tv_nsec + wait_ms * 1000000L;
    end.tv_sec += nanoseconds / 1000000000;
    end.tv_nsec = nanoseconds % 1000000000;
    pthread_cond_timedwait(condition, lock, &end);
}

// ---- The engine's thread ----

void relay_open(engine_relay *self, assay_engine *engine, int queue_limit,
                server_metrics *metrics) {
    *self = (engine_relay){.engine = engine, .metrics = metrics, .queue_limit = queue_limit};
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->posted, NULL);
}

void relay_close(engine_relay *self) {
    pthread_mutex_destroy(&self->lock);
    pthread_cond_destroy(&self->posted);
}

static void end_lane(lane *self) {
    self->has_ended = true;
    self->job->live_count--;
    self->job->relay->queued--;
}

static void settle_lane(engine_relay *relay, lane *self) {
    assay_error error;
    if (self->is_cancelled) {
        if (self->id && !relay->has_failed)
            assay_engine_cancel(relay->engine, self->id);
        end_lane(self);
    } else if (!self->id && !relay->has_failed &&
               assay_engine_add(relay->engine, &self->request, &self->id, &error) != ASSAY_OK) {
        self->job->failure = error;
        end_lane(self);
    }
}

// Once its lock is let go, a job with no live lane may be freed.
static void settle(engine_relay *relay, relay_job *job) {
    pthread_mutex_lock(&job->lock);
    job->is_posted = false;
    for (int i = 0; i < job->lane_count; i++)
        if (!job->lanes[i].has_ended)
            settle_lane(relay, &job->lanes[i]);
    if (job->live_count == 0 || job->failure.status != ASSAY_OK)
        pthread_cond_signal(&job->changed);
    pthread_mutex_unlock(&job->lock);
}

static void time_token(server_metrics *metrics, lane *self, double now_us) {
    if (self->last_token_us > 0)
        histogram_add(&metrics->between_tokens, now_us - self->last_token_us);
    else
        histogram_add(&metrics->first_token, now_us - self->job->start_us);
    self->last_token_us = now_us;
}

static size_t bytes_in_mail(const drawn *self) {
    return offsetof(drawn, top) + (size_t)self->top_count * sizeof *self->top;
}

static void deliver(engine_relay *relay, const assay_event *event, double now_us) {
    lane *self = event->user;
    relay_job *job = self->job;
    drawn next = {.choice = (int)(self - job->lanes),
                  .token = event->token,
                  .finish = event->finish,
                  .cached_tokens = event->usage.cached_tokens,
                  .logprob = event->logprob,
                  .top_count = event->top_count};
    for (int i = 0; i < event->top_count; i++) {
        next.top[i].token = event->top_tokens[i];
        next.top[i].logprob = event->top_logprobs[i];
    }
    if (event->token >= 0)
        time_token(relay->metrics, self, now_us);
    pthread_mutex_lock(&job->lock);
    if (event->finish == ASSAY_FINISH_ERROR)
        error_set(&job->failure, ASSAY_ERROR_DEVICE, "%s", event->failure);
    else
        text_add_bytes(&job->mail, &next, bytes_in_mail(&next));
    if (event->finish)
        end_lane(self);
    if (event->finish || job->wants_each_token)
        pthread_cond_signal(&job->changed);
    pthread_mutex_unlock(&job->lock);
}

static bool has_work(const engine_relay *self) {
    return !self->has_failed && assay_engine_is_busy(self->engine);
}

static relay_job *take_posted(engine_relay *self, int wait_ms) {
    pthread_mutex_lock(&self->lock);
    if (!self->first && !has_work(self))
        wait_up_to(&self->posted, &self->lock, wait_ms);
    relay_job *first = self->first;
    self->first = self->last = NULL;
    pthread_mutex_unlock(&self->lock);
    return first;
}

static void publish_counts(engine_relay *self) {
    assay_engine_counts counts = assay_engine_count(self->engine);
    pthread_mutex_lock(&self->lock);
    self->counts = counts;
    pthread_mutex_unlock(&self->lock);
}

void relay_turn(engine_relay *self, int wait_ms) {
    for (relay_job *job = take_posted(self, wait_ms), *next; job; job = next) {
        next = job->next;
        settle(self, job);
    }
    if (self->has_failed)
        return;
    const assay_step *step = assay_engine_step(self->engine, &self->failure);
    self->has_failed = !step;
    if (!step)
        return;
    publish_counts(self); // first, so that they cover whatever a client has been told
    double now_us = clock_us();
    for (size_t i = 0; i < step->event_count; i++)
        deliver(self, &step->events[i], now_us);
}

// ---- The connections' threads ----

assay_engine_counts relay_counts(engine_relay *self) {
    pthread_mutex_lock(&self->lock);
    assay_engine_counts counts = self->counts;
    pthread_mutex_unlock(&self->lock);
    return counts;
}

// With the job's lock held.
static void post(relay_job *self) {
    if (self->is_posted)
        return;
    engine_relay *relay = self->relay;
    self->is_posted = true;
    self->next = NULL;
    pthread_mutex_lock(&relay->lock);
    *(relay->last ? &relay->last->next : &relay->first) = self;
    relay->last = self;
    pthread_cond_signal(&relay->posted);
    pthread_mutex_unlock(&relay->lock);
}

static assay_status take_places(engine_relay *relay, int count, api_fault *fault) {
    if (count > relay->queue_limit)
        return REFUSE_FIELD(fault, "n", "makes %d choices, but the queue holds %d", count,
                            relay->queue_limit);
    for (int queued = relay->queued; queued + count <= relay->queue_limit;)
        if (atomic_compare_exchange_weak(&relay->queued, &queued, queued + count))
            return ASSAY_OK;
    return TURN_AWAY(fault, HTTP_TOO_MANY_REQUESTS, "queue_full",
                     "the queue is at its limit of %d; try again later", relay->queue_limit);
}

static assay_status fill_lanes(relay_job *self, const api_request *request, uint64_t any_seed,
                               api_fault *fault) {
    for (int i = 0; i < self->lane_count; i++) {
        lane *next = &self->lanes[i];
        *next = (lane){.job = self, .request = request_for_engine(request, i, any_seed)};
        next->request.user = next;
        TRY(assay_engine_check(self->relay->engine, &next->request, &fault->error));
    }
    return take_places(self->relay, self->lane_count, fault);
}

assay_status job_open(engine_relay *relay, const api_request *request, uint64_t any_seed,
                      double start_us, relay_job **result, api_fault *fault) {
    int count = request_choice_count(request);
    relay_job *self = calloc(1, sizeof *self + (size_t)count * sizeof *self->lanes);
    if (!self)
        return FAIL_NO_MEMORY(&fault->error);
    self->relay = relay;
    self->start_us = start_us;
    self->wants_each_token = request->is_streamed || request->stop_count > 0 ||
                             request->stop_token_count > 0 || !request->allows_many_calls;
    self->live_count = self->lane_count = count;
    assay_status status = fill_lanes(self, request, any_seed, fault);
    if (status != ASSAY_OK) {
        free(self);
        return status;
    }
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    pthread_mutex_lock(&self->lock);
    post(self);
    pthread_mutex_unlock(&self->lock);
    *result = self;
    return ASSAY_OK;
}

void job_cancel(relay_job *self, int choice) {
    pthread_mutex_lock(&self->lock);
    lane *cancelled = &self->lanes[choice];
    if (!cancelled->has_ended && !cancelled->is_cancelled)
        post(self);
    cancelled->is_cancelled = true;
    pthread_mutex_unlock(&self->lock);
}

void job_close(relay_job *self) {
    if (!self)
        return;
    for (int i = 0; i < self->lane_count; i++)
        job_cancel(self, i);
    pthread_mutex_lock(&self->lock);
    while (self->live_count > 0 || self->is_posted)
        pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
    pthread_mutex_destroy(&self->lock);
    pthread_cond_destroy(&self->changed);
    text_free(&self->mail);
    text_free(&self->fetched);
    free(self);
}

// The tokens before a failure are given first.
static assay_status check_failure(const relay_job *self, assay_error *error) {
    if (self->fetched.failed)
        return FAIL_NO_MEMORY(error);
    const assay_error *failure = self->relay->has_failed ? &self->relay->failure : &self->failure;
    if (self->fetched.length > 0 || failure->status == ASSAY_OK)
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_DEVICE, "%s", failure->message);
}

assay_status job_wait(relay_job *self, int wait_ms, assay_error *error) {
    if (self->fetched_offset < self->fetched.length)
        return ASSAY_OK;
    text spent = self->fetched;
    spent.length = self->fetched_offset = 0;
    pthread_mutex_lock(&self->lock);
    if (self->mail.length == 0 && self->failure.status == ASSAY_OK)
        wait_up_to(&self->changed, &self->lock, wait_ms);
    self->fetched = self->mail;
    self->mail = spent;
    assay_status status = check_failure(self, error);
    pthread_mutex_unlock(&self->lock);
    return status;
}

bool job_next(relay_job *self, drawn *next) {
    if (self->fetched_offset == self->fetched.length)
        return false;
    const char *start = self->fetched.data + self->fetched_offset;
    memcpy(next, start, offsetof(drawn, top));
    memcpy(next, start, bytes_in_mail(next));
    self->fetched_offset += bytes_in_mail(next);
    return true;
}
