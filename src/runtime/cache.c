#include "runtime/cache.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "runtime/folder.h"

// A file is its contents, then a hash of them that starts from the key.
typedef uint64_t seal;

void cache_locate(const char *wanted, char *directory, size_t capacity) {
    static const folder_rule rule = {"ASSAY_CACHE", "XDG_CACHE_HOME", ".cache", "assay"};
    folder_locate(&rule, wanted, directory, capacity);
}

static bool path_of(const char *directory, uint64_t key, char path[PATH_MAX]) {
    return *directory &&
           snprintf(path, PATH_MAX, "%s/%016" PRIx64 ".kernel", directory, key) < PATH_MAX;
}

bool cache_is_writable(const char *directory) {
    return *directory && file_make_folders(directory, NULL) == ASSAY_OK &&
           access(directory, W_OK | X_OK) == 0;
}

bool cache_has(const char *directory, uint64_t key) {
    char path[PATH_MAX];
    struct stat file;
    return path_of(directory, key, path) && stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

void *cache_load(const char *directory, uint64_t key, size_t *bytes) {
    char path[PATH_MAX];
    mapped_file file;
    if (!path_of(directory, key, path) || file_map(path, &file, NULL) != ASSAY_OK)
        return NULL;
    void *data = NULL;
    if (file.bytes > sizeof(seal)) {
        *bytes = file.bytes - sizeof(seal);
        seal wanted = hash_bytes(key, file.data, *bytes);
        if (memcmp(&wanted, file.data + *bytes, sizeof wanted) == 0)
            data = malloc(*bytes);
        if (data)
            memcpy(data, file.data, *bytes);
    }
    file_unmap(&file);
    return data;
}

void cache_store(const char *directory, uint64_t key, const void *data, size_t bytes) {
    char path[PATH_MAX];
    if (!path_of(directory, key, path) || !cache_is_writable(directory))
        return;
    // file_replace would follow a link, and wait for ever at a pipe.
    struct stat old;
    if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode) && unlink(path) != 0)
        return;
    char *sealed = malloc(bytes + sizeof(seal));
    if (!sealed)
        return;
    seal hash = hash_bytes(key, data, bytes);
    memcpy(sealed, data, bytes);
    memcpy(sealed + bytes, &hash, sizeof hash);
    file_replace(path, sealed, bytes + sizeof hash, NULL);
    free(sealed);
}
