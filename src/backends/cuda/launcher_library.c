#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backends/cuda/custom.h"
#include "backends/cuda/launcher.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/sizes.h"

// ---- Threads ----
//
// One that outlives the call could launch work after the timing has ended.

// Those of the process, but for the driver's own, which it starts when it likes.
static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        return 0;
    int count = 0;
    for (const struct dirent *next; (next = readdir(tasks));) {
        char path[320], name[8] = "";
        snprintf(path, sizeof path, "%s/comm", next->d_name);
        int file = *next->d_name == '.' ? -1 : openat(dirfd(tasks), path, O_RDONLY | O_CLOEXEC);
        if (file < 0)
            continue;
        count += read(file, name, sizeof name) > 0 && strncmp(name, "cuda", 4) != 0;
        close(file);
    }
    closedir(tasks);
    return count;
}

static assay_status await_threads(const launcher_library *self, int before, assay_error *error) {
    const double most_us = 2e6;
    for (double start_us = clock_us(); self->may_make_threads && count_threads() > before;)
        if (clock_us() - start_us > most_us)
            return FAIL(error, ASSAY_ERROR_DEVICE,
                        "it left a thread running, whose work could not be timed");
    return ASSAY_OK;
}

// ---- Loading and calling ----

// Whether the library may import a function whose name has one of the parts.
static bool imports(const cubin *image, const char *const *parts) {
    while (*parts && !memmem(image->data, image->bytes, *parts, strlen(*parts)))
        parts++;
    return *parts;
}

#define IMPORTS(image, ...) imports(image, (const char *const[]){__VA_ARGS__, "dlsym", NULL})

// The loader shares a library between all who name the same file, so each copy gets a file.
static assay_status load_copy(launcher_library *self, const cubin *image, assay_error *error) {
    char path[PATH_MAX];
    cuda_temporary_template(path);
    int file = mkstemp(path);
    if (file < 0)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot make %s: %s", path, strerror(errno));
    bool is_whole = write(file, image->data, image->bytes) == (ssize_t)image->bytes;
    close(file);
    self->handle = is_whole ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    unlink(path);
    if (!is_whole)
        return FAIL(error, ASSAY_ERROR_FILE, "there is no room for %s", path);
    if (!self->handle)
        return FAIL(error, ASSAY_ERROR_DEVICE, "its library does not load: %s", dlerror());
    *(void **)&self->setup = dlsym(self->handle, "assay_setup");
    *(void **)&self->call = dlsym(self->handle, "assay_call");
    *(void **)&self->visit_regions = dlsym(self->handle, "assay_visit_regions");
    return ASSAY_OK;
}

assay_status launcher_library_open(launcher_library *self, const cubin *image, assay_error *error) {
    *self = (launcher_library){
        .may_make_streams = IMPORTS(image, "StreamCreate", "GetDriverEntryPoint", "GetProcAddress"),
        .may_make_threads = IMPORTS(image, "pthread_create", "start_thread", "thrd_create"),
    };
    int threads = self->may_make_threads ? count_threads() : 0;
    TRY(load_copy(self, image, error));
    const char *failure = self->setup();
    if (failure)
        return FAIL(error, ASSAY_ERROR_DEVICE, "its setup failed: %s", failure);
    return await_threads(self, threads, error);
}

void launcher_library_close(launcher_library *self, const cuda_driver *driver) {
    for (int i = 0; i < self->saved_count; i++)
        driver->cuMemFree(self->saved[i].copy);
    free(self->saved);
    if (self->handle)
        dlclose(self->handle);
}

assay_status launcher_library_call(const launcher_library *self, void *const *arguments,
                                   assay_error *error) {
    int threads = self->may_make_threads ? count_threads() : 0;
    const char *failure = self->call(arguments);
    if (failure)
        return FAIL(error, ASSAY_ERROR_DEVICE, "%s", failure);
    return await_threads(self, threads, error);
}

// ---- The device memory that it keeps ----

typedef struct copying {
    launcher_library *library;
    const cuda_driver *driver;
    CUstream stream;
    assay_status status;
    assay_error *error;
} copying;

static assay_status save(const copying *self, kept_region region) {
    launcher_library *library = self->library;
    saved_region *all = array_grow(library->saved, library->saved_count, sizeof *all);
    if (!all)
        return FAIL_NO_MEMORY(self->error);
    library->saved = all;
    saved_region *next = &all[library->saved_count];
    next->own = region;
    TRY(CUDA_CALL(self->driver, self->error, cuMemAlloc, &next->copy, region.bytes));
    library->saved_count++;
    return CUDA_CALL(self->driver, self->error, cuMemcpyDtoDAsync, next->copy, region.address,
                     region.bytes, self->stream);
}

static void save_region(kept_region region, void *user) {
    copying *self = user;
    if (self->status == ASSAY_OK && region.bytes > 0)
        self->status = save(self, region);
}

static void restore_region(kept_region region, void *user) {
    copying *self = user;
    for (int i = 0; i < self->library->saved_count && self->status == ASSAY_OK; i++) {
        const saved_region *next = &self->library->saved[i];
        if (next->own.address == region.address && next->own.bytes == region.bytes)
            self->status = CUDA_CALL(self->driver, self->error, cuMemcpyDtoDAsync, region.address,
                                     next->copy, region.bytes, self->stream);
    }
}

assay_status launcher_library_save(launcher_library *self, const cuda_driver *driver,
                                   CUstream stream, assay_error *error) {
    copying job = {.library = self, .driver = driver, .stream = stream, .error = error};
    self->visit_regions(save_region, &job);
    return job.status;
}

assay_status launcher_library_restore(const launcher_library *self, const cuda_driver *driver,
                                      CUstream stream, assay_error *error) {
    copying job = {
        .library = (launcher_library *)self, .driver = driver, .stream = stream, .error = error};
    self->visit_regions(restore_region, &job);
    return job.status;
}
