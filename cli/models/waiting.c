#include "waiting.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { SILENT_SECONDS = 2 };

static void *show(void *user) {
    waiting *self = user;
    struct timespec next;
    timespec_get(&next, TIME_UTC);
    next.tv_sec += SILENT_SECONDS;
    int seconds = SILENT_SECONDS;
    pthread_mutex_lock(&self->lock);
    while (!self->has_ended) {
        if (pthread_cond_timedwait(&self->ended, &self->lock, &next) != ETIMEDOUT)
            continue;
        int percent = self->percent;
        if (percent >= 0)
            fprintf(stderr, "\r\033[K%s: %d%% after %d s", self->task, percent, seconds);
        else
            fprintf(stderr, "\r\033[K%s: %d s", self->task, seconds);
        seconds++;
        next.tv_sec++;
    }
    pthread_mutex_unlock(&self->lock);
    if (seconds > SILENT_SECONDS)
        fputs("\r\033[K", stderr);
    return NULL;
}

void waiting_begin(waiting *self, const char *task) {
    *self = (waiting){.task = task,
                      .percent = -1,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .ended = PTHREAD_COND_INITIALIZER};
    self->is_running =
        isatty(STDERR_FILENO) && pthread_create(&self->thread, NULL, show, self) == 0;
}

void waiting_end(waiting *self) {
    if (!self->is_running)
        return;
    pthread_mutex_lock(&self->lock);
    self->has_ended = true;
    pthread_cond_signal(&self->ended);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    self->is_running = false;
}

void waiting_advance(double share, void *user) {
    ((waiting *)user)->percent = (int)(100 * share);
}
