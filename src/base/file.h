// Whole files, in and out.
#pragma once

#include <limits.h>

#include "base/error.h"

typedef struct mapped_file {
    const uint8_t *data; // NULL for an empty file
    size_t bytes;
} mapped_file;

// Maps a regular file, read-only.
assay_status file_map(const char *path, mapped_file *file, assay_error *error);
void file_unmap(mapped_file *file);

// The full path of the file that writing to `path` would make or replace, with no link in it.
// Neither that file nor its folder need exist.
assay_status file_resolve(const char *path, char resolved[PATH_MAX], assay_error *error);

// Such a name, as /dev/fd/3, may lead to a log that the shell is adding to.
bool file_names_descriptor(const char *path);

// Writes to a temporary name beside `path` and renames it, so that readers, a full disk or an
// interrupt never meet half a file. A link is followed, even to a file that is yet to be made, and
// an old file keeps its permissions. A device, a pipe or a descriptor is added to directly.
assay_status file_replace(const char *path, const void *data, size_t bytes, assay_error *error);

// The same, a part at a time.
typedef struct file_writer {
    const char *path;
    char target[PATH_MAX];
    char temporary[PATH_MAX + 32]; // empty if the target is written directly
    int descriptor;
    bool is_unnamed; // it gets the temporary name only once it is whole
} file_writer;

assay_status file_writer_open(const char *path, file_writer *self, assay_error *error);
assay_status file_writer_add(file_writer *self, const void *data, size_t bytes, assay_error *error);

// Keeps the file only if `status` is ASSAY_OK. Returns `status`, or its own failure.
assay_status file_writer_close(file_writer *self, assay_status status, assay_error *error);

// Fails now if file_replace would have nowhere to write, before time is spent on the contents.
assay_status file_check_writable(const char *path, assay_error *error);

// The same for a folder, which may still have to be made.
assay_status file_check_folder_writable(const char *path, assay_error *error);

bool file_is_folder(const char *path);

// Creates a folder and any missing parents.
assay_status file_make_folders(const char *path, assay_error *error);
