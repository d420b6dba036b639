#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/sizes.h"
#include "base/text.h"

static assay_status fail_on(const char *action, const char *path, assay_error *error) {
    return FAIL(error, errno == ENOMEM ? ASSAY_ERROR_MEMORY : ASSAY_ERROR_FILE, "cannot %s %s: %s",
                action, path, strerror(errno));
}

assay_status file_map(const char *path, mapped_file *file, assay_error *error) {
    *file = (mapped_file){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_on("open", path, error);
    assay_status status = ASSAY_OK;
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        status = FAIL(error, ASSAY_ERROR_FILE, "%s is not a regular file", path);
    } else if (facts.st_size > 0) {
        void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
        if (data == MAP_FAILED)
            status = fail_on("map", path, error);
        else
            *file = (mapped_file){data, (size_t)facts.st_size};
    }
    close(descriptor);
    return status;
}

void file_unmap(mapped_file *file) {
    if (file->data)
        munmap((void *)file->data, file->bytes);
    *file = (mapped_file){0};
}

// Takes one step at a time only through the part that does not exist. False, with errno, on
// failure.
static bool resolve(const char *path, char resolved[PATH_MAX], int *links_left) {
    if (realpath(path, resolved))
        return true;
    if (errno != ENOENT || !*path || strcmp(path, ".") == 0)
        return false;
    char part[PATH_MAX], joined[2 * PATH_MAX + 1];
    snprintf(part, sizeof part, "%s", path);
    if (!resolve(dirname(part), resolved, links_left))
        return false;
    snprintf(part, sizeof part, "%s", path);
    const char *name = basename(part);
    if (strcmp(name, ".") == 0)
        return true;
    int length = snprintf(joined, sizeof joined, "%s/%s", resolved[1] ? resolved : "", name);
    ssize_t link_bytes = readlink(joined, part, sizeof part - 1);
    if (link_bytes > 0) {
        part[link_bytes] = 0;
        length = snprintf(joined, sizeof joined, "%s/%s", *part == '/' ? "" : resolved, part);
    }
    if (length >= PATH_MAX || (link_bytes > 0 && --*links_left < 0)) {
        errno = length >= PATH_MAX ? ENAMETOOLONG : ELOOP;
        return false;
    }
    memcpy(resolved, joined, (size_t)length + 1);
    return link_bytes <= 0 || resolve(joined, resolved, links_left);
}

assay_status file_resolve(const char *path, char resolved[PATH_MAX], assay_error *error) {
    int links_left = 40; // as Linux allows
    return resolve(path, resolved, &links_left) ? ASSAY_OK : fail_on("write", path, error);
}

bool file_names_descriptor(const char *path) {
    static const char *const starts[] = {"/dev/stdout", "/dev/stderr", "/dev/fd/",
                                         "/proc/self/fd/"};
    for (int i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(path, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static bool is_stream(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && !S_ISREG(facts.st_mode) && !S_ISDIR(facts.st_mode);
}

static words descriptor_path(int descriptor) {
    words path = {""};
    snprintf(path.string, sizeof path.string, "/proc/self/fd/%d", descriptor);
    return path;
}

// Where the system can, swaps the new, empty file for one that has no name. Then nothing is left
// behind, however the process ends.
static void drop_name(file_writer *self) {
#ifdef O_TMPFILE
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", self->target);
    int unnamed = open(dirname(folder), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (unnamed < 0)
        return;
    struct stat named; // whose mode it takes, since before 6.0 Linux may not apply the umask
    self->is_unnamed =
        fstat(self->descriptor, &named) == 0 && fchmod(unnamed, named.st_mode & 0777) == 0 &&
        access(descriptor_path(unnamed).string, F_OK) == 0 && unlink(self->temporary) == 0;
    close(self->is_unnamed ? self->descriptor : unnamed);
    if (self->is_unnamed)
        self->descriptor = unnamed;
#else
    (void)self;
#endif
}

// A link cannot replace a file, so even an unnamed one has its temporary name for a moment.
static bool put_in_place(const file_writer *self) {
    return fsync(self->descriptor) == 0 &&
           (!self->is_unnamed || linkat(AT_FDCWD, descriptor_path(self->descriptor).string,
                                        AT_FDCWD, self->temporary, AT_SYMLINK_FOLLOW) == 0) &&
           rename(self->temporary, self->target) == 0;
}

assay_status file_writer_open(const char *path, file_writer *self, assay_error *error) {
    *self = (file_writer){path};
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!*path || path[strlen(path) - 1] == '/' || file_names_descriptor(path) ||
        (exists && !S_ISREG(old.st_mode))) {
        self->descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    } else {
        TRY(file_resolve(path, self->target, error));
        uint64_t unique = random_at((uint64_t)getpid() ^ (uintptr_t)self, (uint64_t)clock_us());
        snprintf(self->temporary, sizeof self->temporary, "%s.%08" PRIx32 ".tmp", self->target,
                 (uint32_t)unique);
        mode_t mode = exists ? old.st_mode & 0777 : 0666;
        self->descriptor = open(self->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (self->descriptor >= 0 && exists) // the umask is for new files only
            fchmod(self->descriptor, mode);
        if (self->descriptor >= 0) // which has shown that the name can be had
            drop_name(self);
    }
    return self->descriptor < 0 ? fail_on("write", path, error) : ASSAY_OK;
}

assay_status file_writer_add(file_writer *self, const void *data, size_t bytes,
                             assay_error *error) {
    for (size_t done = 0; done < bytes;) {
        size_t part = bytes - done < INT_MAX ? bytes - done : INT_MAX; // macOS refuses more
        ssize_t written = write(self->descriptor, (const char *)data + done, part);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            return fail_on("write", self->path, error);
    }
    return ASSAY_OK;
}

assay_status file_writer_close(file_writer *self, assay_status status, assay_error *error) {
    if (status == ASSAY_OK && *self->temporary && !put_in_place(self))
        status = fail_on("write", self->path, error);
    close(self->descriptor);
    if (status != ASSAY_OK && *self->temporary)
        unlink(self->temporary);
    return status;
}

assay_status file_replace(const char *path, const void *data, size_t bytes, assay_error *error) {
    file_writer out;
    TRY(file_writer_open(path, &out, error));
    return file_writer_close(&out, file_writer_add(&out, data, bytes, error), error);
}

assay_status file_check_writable(const char *path, assay_error *error) {
    if (is_stream(path)) // opening a pipe to test it would end its reader's input
        return access(path, W_OK) == 0 ? ASSAY_OK : fail_on("write", path, error);
    file_writer out;
    TRY(file_writer_open(path, &out, error));
    file_writer_close(&out, ASSAY_ERROR_FILE, NULL);
    return ASSAY_OK;
}

assay_status file_check_folder_writable(const char *path, assay_error *error) {
    char nearest[PATH_MAX];
    TRY(file_resolve(path, nearest, error));
    for (char *slash; access(nearest, F_OK) != 0 && (slash = strrchr(nearest + 1, '/'));)
        *slash = 0;
    if (access(nearest, F_OK) != 0)
        snprintf(nearest, sizeof nearest, "/");
    if (!file_is_folder(nearest))
        return FAIL(error, ASSAY_ERROR_FILE, "cannot create the folder %s: it is a file", path);
    return access(nearest, W_OK | X_OK) == 0 ? ASSAY_OK : fail_on("write in", path, error);
}

bool file_is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

assay_status file_make_folders(const char *path, assay_error *error) {
    char prefix[PATH_MAX];
    size_t length = strlen(path);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        snprintf(prefix, sizeof prefix, "%.*s", (int)end, path);
        if (mkdir(prefix, 0777) != 0 && (errno != EEXIST || !file_is_folder(prefix)))
            return fail_on("create", prefix, error);
    }
    return ASSAY_OK;
}
