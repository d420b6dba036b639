#include "support/temporary.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/testing.h"

int temporary_setup(void **state) {
    const char *parent = getenv("TMPDIR");
    test_path folder = temporary_path(parent && *parent ? parent : "/tmp", "assay-test-XXXXXX");
    *state = mkdtemp(folder.string) ? strdup(folder.string) : NULL;
    return *state ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int temporary_teardown(void **state) {
    int result = *state ? nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS) : 0;
    free(*state);
    return result;
}

test_path temporary_path(const char *folder, const char *name) {
    test_path path;
    int length = snprintf(path.string, sizeof path.string, "%s/%s", folder, name);
    REQUIRE(length < (int)sizeof path.string, "the path %s/%s is too long", folder, name);
    return path;
}

test_path temporary_write(const char *folder, const char *name, const void *data, size_t bytes) {
    test_path path = temporary_path(folder, name);
    remove(path.string); // some file systems flush a file that is truncated and written again
    FILE *file = fopen(path.string, "wb");
    REQUIRE(file, "cannot create %s", path.string);
    size_t written = fwrite(data, 1, bytes, file);
    REQUIRE(fclose(file) == 0 && written == bytes, "cannot write %s", path.string);
    return path;
}

test_path temporary_write_text(const char *folder, const char *name, const char *string) {
    return temporary_write(folder, name, string, strlen(string));
}
