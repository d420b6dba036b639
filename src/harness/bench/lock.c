#include "harness/bench/lock.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

int device_lock(const assay_device *device, bool exclusive, void on_wait(void *user), void *user) {
    // Not in $TMPDIR, which may differ between the users who share the device.
    char path[128];
    snprintf(path, sizeof path, "/tmp/assay-%s.lock", device->identity);
    const int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int descriptor = open(path, flags | O_CREAT | O_EXCL, 0444);
    if (descriptor >= 0)
        fchmod(descriptor, 0444); // whatever the umask
    else
        descriptor = open(path, flags);
    int kind = exclusive ? LOCK_EX : LOCK_SH;
    if (descriptor >= 0 && flock(descriptor, kind | LOCK_NB) != 0) {
        on_wait(user);
        flock(descriptor, kind);
    }
    return descriptor;
}
