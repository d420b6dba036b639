// One model's repository, on the hub and in the cache. The cache is laid out as huggingface_hub has
// it: blobs/HASH holds a file, snapshots/COMMIT/NAME links to that, and refs/main holds the commit.
// An empty .no_exist/COMMIT/NAME says that the commit has no such file.
#pragma once

#include <jansson.h>
#include <limits.h>

#include "http.h"

typedef struct repository {
    char name[200];    // owner/name
    const char *type;  // of GGUF file; NULL if none was asked for
    char folder[1024]; // in the cache
    char locks[1024];
    words commit;
    json_t *files;      // an object whose keys are their names
    http_client client; // with no connection, `files` are those that the cache has
} repository;

// Returned by value, so that it can be an argument.
typedef struct cache_path {
    char string[PATH_MAX];
} cache_path;

// repository.c
cache_path repository_path(const repository *self, const char *file); // in the snapshot
assay_status repository_list_cached(repository *self, assay_error *error);
assay_status repository_list_remote(repository *self, const char *revision, assay_error *error);
void repository_note_absent(const repository *self, const char *file);
bool repository_is_noted_absent(const repository *self, const char *file);
assay_status repository_set_main(const repository *self, assay_error *error);
assay_status repository_check_reply(const repository *self, const http_reply *reply,
                                    assay_error *error);
bool is_hexadecimal(const char *string, size_t digits);

// download.c. Does nothing if the snapshot has the file.
assay_status repository_download(repository *self, const char *file, assay_error *error);

// choose.c. Gets the files that make a model, and gives the path to open.
assay_status repository_get_model(repository *self, cache_path *model, assay_error *error);
assay_status repository_get_settings(repository *self, assay_error *error); // of a folder

// Appends the names of the settings that the cache neither has nor knows to be absent.
void repository_list_doubtful(const repository *self, char *list, size_t capacity);
