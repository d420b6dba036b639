#include "interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/sizes.h"

enum { MOST_SAVING_SECONDS = 10 }; // the results may be going to a pipe that nobody reads

static const int signal_numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

static struct {
    interrupt_saver *save; // NULL once it is no longer wanted
    void *user;
    pthread_t thread;
    pthread_mutex_t deferred;
    int wake[2]; // a pipe
    atomic_int received;
    struct sigaction usual[COUNT_OF(signal_numbers)];
} watcher = {.deferred = PTHREAD_MUTEX_INITIALIZER};

// Only the first counts: `timeout` sends its signal twice, and Ctrl-C ends a `tee` too.
static void receive(int number) {
    int none = 0, cause = errno;
    if (atomic_compare_exchange_strong(&watcher.received, &none, number) &&
        write(watcher.wake[1], "", 1) == 1)
        alarm(MOST_SAVING_SECONDS);
    errno = cause;
}

// So that a shell sees the signal, and stops a script as well.
static void end_if_received(void) {
    int number = watcher.received;
    if (!number)
        return;
    signal(number, SIG_DFL);
    raise(number);
    _exit(128 + number); // a container's first process is immune to its own signals
}

static void *watch(void *unused) {
    while (read(watcher.wake[0], &(char){0}, 1) < 0 && errno == EINTR)
        continue;
    pthread_mutex_lock(&watcher.deferred);
    if (watcher.save) {
        watcher.save(watcher.user);
        fflush(stdout);
        end_if_received();
    }
    pthread_mutex_unlock(&watcher.deferred);
    return unused;
}

assay_status interrupt_watch(interrupt_saver *save, void *user, assay_error *error) {
    watcher.save = save;
    watcher.user = user;
    int failure = pipe(watcher.wake) ? errno : pthread_create(&watcher.thread, NULL, watch, NULL);
    if (failure)
        return FAIL(error, ASSAY_ERROR_MEMORY, "cannot watch for interrupts: %s",
                    strerror(failure));
    for (int i = 0; i < 2; i++)
        fcntl(watcher.wake[i], F_SETFD, FD_CLOEXEC);
    interrupt_defer();
    const struct sigaction action = {.sa_handler = receive, .sa_flags = SA_RESTART};
    for (int i = 0; i < COUNT_OF(signal_numbers); i++) {
        sigaction(signal_numbers[i], NULL, &watcher.usual[i]);
        if (watcher.usual[i].sa_handler != SIG_IGN)
            sigaction(signal_numbers[i], &action, NULL);
    }
    return ASSAY_OK;
}

void interrupt_allow(void) {
    pthread_mutex_unlock(&watcher.deferred);
}

void interrupt_defer(void) {
    while (watcher.received) // what ended just now may have been ended by the same signal
        pause();
    pthread_mutex_lock(&watcher.deferred);
}

void interrupt_unwatch(void) {
    fflush(stdout);
    end_if_received();
    for (int i = 0; i < COUNT_OF(signal_numbers); i++)
        sigaction(signal_numbers[i], &watcher.usual[i], NULL);
    watcher.save = NULL;
    interrupt_allow();
    close(watcher.wake[1]);
    pthread_join(watcher.thread, NULL);
    close(watcher.wake[0]);
    end_if_received();
}
