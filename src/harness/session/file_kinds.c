#include "harness/session/file_kinds.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "files/npy.h"
#include "harness/report/report.h"
#include "harness/results/saved.h"

static bool begins_with(mapped_file contents, const char *start) {
    size_t skipped = byte_order_mark_bytes(contents.data, contents.bytes), length = strlen(start);
    return contents.bytes - skipped >= length &&
           memcmp(contents.data + skipped, start, length) == 0;
}

static bool is_csv_results(mapped_file contents) {
    return begins_with(contents, "device,op,variant,case,status,");
}

static bool is_report(mapped_file contents) {
    enum { HEAD_BYTES = 512 };
    char head[HEAD_BYTES + 1] = "";
    memcpy(head, contents.data, contents.bytes < HEAD_BYTES ? contents.bytes : HEAD_BYTES);
    return begins_with(contents, "<!DOCTYPE html>") && strstr(head, REPORT_TITLE);
}

static bool is_npy(mapped_file contents) {
    return begins_with(contents, "\x93NUMPY");
}

// The user names only the folder of a dump, and may well have an x.npy there. NumPy pads its
// headers to a shorter length than ours.
static bool is_dump(mapped_file contents) {
    char ours[NPY_HEADER_BYTES];
    npy_write_header(ours, "<f4", NULL, 0);
    size_t before_dictionary = (size_t)((char *)memchr(ours, '{', sizeof ours) - ours);
    return contents.bytes > sizeof ours && memcmp(contents.data, ours, before_dictionary) == 0;
}

static bool is_gguf(mapped_file contents) {
    return begins_with(contents, "GGUF");
}

const file_kind kind_json_results = {
    .name = "a results file in JSON",
    .matches = saved_is_results,
    .dash_is_standard_output = true,
};
const file_kind kind_csv_results = {
    .name = "a results file in CSV",
    .matches = is_csv_results,
    .dash_is_standard_output = true,
};
const file_kind kind_report = {
    .name = "a report",
    .matches = is_report,
    .dash_is_standard_output = true,
};
const file_kind kind_npy = {.name = "a .npy file", .matches = is_npy};
const file_kind kind_dump = {.name = "from an earlier dump", .matches = is_dump};
const file_kind kind_gguf = {.name = "a GGUF file", .matches = is_gguf};
const file_kind kind_kernel_file = {.name = "empty"};

assay_status file_kind_check(const file_kind *kind, const char *path, const char *writer,
                             assay_error *error) {
    struct stat facts;
    if (stat(path, &facts) != 0 || file_names_descriptor(path)) // which is only added to
        return ASSAY_OK;
    bool is_safe = !S_ISBLK(facts.st_mode);
    if (S_ISREG(facts.st_mode) && facts.st_size > 0) {
        mapped_file contents;
        TRY(file_map(path, &contents, error));
        is_safe = contents.data && kind->matches && kind->matches(contents);
        file_unmap(&contents);
    }
    if (!is_safe)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "%s: %s exists already and is not %s, so it is left as it is", writer, path,
                    kind->name);
    if (access(path, W_OK) != 0) // which a rename would not heed
        return FAIL(error, ASSAY_ERROR_FILE, "cannot write %s: %s", path, strerror(errno));
    return ASSAY_OK;
}
