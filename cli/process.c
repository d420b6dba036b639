#include "process.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#ifdef __APPLE__

#include <errno.h>
#include <mach-o/dyld.h>
#include <pthread.h>
#include <sys/event.h>

const char *process_program(const char *name, char path[PATH_MAX]) {
    uint32_t capacity = PATH_MAX;
    return _NSGetExecutablePath(path, &capacity) == 0 ? path : name;
}

static void *watch_parent(void *unused) {
    struct kevent event;
    EV_SET(&event, getppid(), EVFILT_PROC, EV_ADD, NOTE_EXIT, 0, NULL);
    int queue = kqueue(), count = 0;
    if (queue < 0 || kevent(queue, &event, 1, NULL, 0, NULL) != 0)
        return unused;
    do
        count = kevent(queue, NULL, 0, &event, 1, NULL);
    while (count < 0 && errno == EINTR);
    if (count > 0)
        kill(getpid(), SIGKILL);
    return unused;
}

void process_end_with_parent(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, watch_parent, NULL) == 0)
        pthread_detach(thread);
}

#else

#include <sys/prctl.h>

const char *process_program(const char *name, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "/proc/self/exe"); // still this program after an upgrade replaces it
    return access(path, X_OK) == 0 ? path : name;
}

void process_end_with_parent(void) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

#endif
