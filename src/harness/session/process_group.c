#include "harness/session/process_group.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// The group's leader reads a pipe that only this process can write to, and so learns of its end
// however that comes. A signal on the parent's death would not reach grandchildren. The kernel
// sends SIGHUP to an orphaned group that has a stopped member.
static int spawn_leader(int lifeline, pid_t *leader) {
    char *const arguments[] = {"sh", "-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0", NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, lifeline, STDIN_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int failure =
        posix_spawn(leader, "/bin/sh", &actions, &attributes, arguments, (char *const[]){NULL});
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

assay_status process_group_start(process_group *self, assay_error *error) {
    int ends[2];
    if (pipe(ends) != 0)
        return FAIL(error, ASSAY_ERROR_MEMORY, "cannot make a pipe: %s", strerror(errno));
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    int failure = spawn_leader(ends[0], &self->id);
    close(ends[0]);
    self->lifeline = ends[1];
    if (!failure)
        return ASSAY_OK;
    close(ends[1]);
    return FAIL(error, ASSAY_ERROR_MEMORY, "cannot start /bin/sh: %s", strerror(failure));
}

void process_group_end(process_group *self) {
    kill(-self->id, SIGKILL); // the leader has not been waited for, so the number is still its own
    close(self->lifeline);
    waitpid(self->id, NULL, 0);
}
