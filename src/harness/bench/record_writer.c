#include "harness/bench/record_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

static assay_status make_folder(const records *self, char folder[PATH_MAX], assay_error *error) {
    const char *slash = strrchr(self->path, '/');
    if (!slash)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "tuning records are off; set ASSAY_TUNING to a folder for them");
    snprintf(folder, PATH_MAX, "%.*s", (int)(slash - self->path), self->path);
    return file_make_folders(folder, error);
}

static assay_status load_to_replace(records *self, assay_error *error) {
    return error_context(error, records_load(self, error),
                         "move the old tuning records away, or set ASSAY_TUNING to another folder");
}

assay_status records_check_writable(records *self, assay_error *error) {
    char folder[PATH_MAX];
    TRY(make_folder(self, folder, error));
    TRY(load_to_replace(self, error));
    return file_check_writable(self->path, error);
}

static bool is_changed(const char *key, const tuning_record *changes, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(changes[i].key, key) == 0)
            return true;
    return false;
}

static assay_status rewrite(records *self, const tuning_record *changes, int count,
                            assay_error *error) {
    TRY(load_to_replace(self, error));
    text out = {0};
    text_add(&out, "%s%d\n", RECORDS_HEADING, RECORDS_VERSION);
    for (int i = 0; i < self->count; i++)
        if (!is_changed(self->entries[i].key, changes, count))
            text_add(&out, "%s\t%s\n", self->entries[i].key, self->entries[i].value);
    for (int i = 0; i < count; i++)
        if (changes[i].value)
            text_add(&out, "%s\t%s\n", changes[i].key, changes[i].value);
    assay_status status =
        out.failed ? FAIL_NO_MEMORY(error) : file_replace(self->path, out.data, out.length, error);
    text_free(&out);
    TRY(status);
    return records_load(self, error);
}

assay_status records_change(records *self, const tuning_record *changes, int count,
                            assay_error *error) {
    char folder[PATH_MAX];
    TRY(make_folder(self, folder, error));
    // The lock is on the folder, because the file is a new one after every change.
    int lock = open(folder, O_RDONLY | O_CLOEXEC);
    if (lock < 0)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot open %s: %s", folder, strerror(errno));
    flock(lock, LOCK_EX); // a file system without locks still gets whole files
    assay_status status = rewrite(self, changes, count, error);
    close(lock);
    return status;
}
