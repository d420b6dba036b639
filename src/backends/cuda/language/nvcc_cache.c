// An entry is the headers' stamp, then their paths, the symbol and the log as strings, and last the
// image.
#include "backends/cuda/language/nvcc_cache.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "runtime/cache.h"

bool nvcc_stamp_file(const char *path, uint64_t *hash, time_t *changed) {
    struct stat file;
    if (stat(path, &file) != 0)
        return false;
    *hash = random_at(hash_string(*hash, path), (uint64_t)file.st_size);
    *hash = random_at(random_at(*hash, (uint64_t)file.st_mtime), (uint64_t)file.st_ctime);
    *changed = file.st_ctime > *changed ? file.st_ctime : *changed;
    return true;
}

// Each of the paths ends in a newline.
static bool stamp_files(const char *paths, uint64_t *stamp, time_t *changed) {
    *stamp = HASH_START;
    *changed = 0;
    for (const char *end; (end = strchr(paths, '\n')); paths = end + 1) {
        char path[PATH_MAX] = "";
        string_append(path, sizeof path, "%.*s", (int)(end - paths), paths);
        if (!nvcc_stamp_file(path, stamp, changed))
            return false;
    }
    return true;
}

bool nvcc_cache_load(const char *directory, uint64_t key, custom_code *result) {
    size_t bytes;
    char *entry = cache_load(directory, key, &bytes);
    if (!entry)
        return false;
    const char *paths = entry + sizeof(uint64_t), *symbol = paths + strlen(paths) + 1,
               *log = symbol + strlen(symbol) + 1, *image = log + strlen(log) + 1;
    uint64_t stamp;
    if (!stamp_files(paths, &stamp, &(time_t){0}) || memcmp(entry, &stamp, sizeof stamp) != 0) {
        free(entry);
        return false;
    }
    text_add(&result->symbol, "%s", symbol);
    text_add(&result->log, "%s", log);
    bytes -= (size_t)(image - entry);
    result->image =
        (cubin){.data = memmove(entry, image, bytes), .bytes = bytes, .was_cached = true};
    return true;
}

// After the target and the source, each header has a line, which ends in " \" if another follows.
static void list_headers(const char *rule, text *paths) {
    for (const char *next = strchr(rule, '\n'); next && next[1];) {
        for (next += 1 + strspn(next + 1, " "); *next && !strchr(" \n", *next); next++) {
            next += next[0] == '\\' && next[1] == ' ';
            text_add_bytes(paths, next, 1);
        }
        text_add(paths, "\n");
        next = strchr(next, '\n');
    }
}

void nvcc_cache_store(const char *directory, uint64_t key, const char *rule, time_t start,
                      const custom_code *code) {
    text paths = {0}, entry = {0};
    list_headers(rule, &paths);
    uint64_t stamp;
    time_t changed;
    // Times count whole seconds, so a header that is newer may change again without showing it.
    if (paths.length > 0 && !paths.failed && stamp_files(paths.data, &stamp, &changed) &&
        changed < start - 1) {
        text_add_bytes(&entry, &stamp, sizeof stamp);
        text_add_bytes(&entry, paths.data, paths.length + 1);
        text_add_bytes(&entry, text_string(&code->symbol), code->symbol.length + 1);
        text_add_bytes(&entry, text_string(&code->log), code->log.length + 1);
        text_add_bytes(&entry, code->image.data, code->image.bytes);
        if (!entry.failed)
            cache_store(directory, key, entry.data, entry.length);
    }
    text_free(&paths);
    text_free(&entry);
}
