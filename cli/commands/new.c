// assay new
#include <stdio.h>

#include "base/file.h"
#include "cli.h"
#include "harness/kernel_file/case.h"
#include "harness/kernel_file/starter.h"

assay_status command_new(const options *options, bool *any_failed, assay_error *error) {
    (void)any_failed;
    if (options->subjects.count != 2)
        return REFUSE(error, "new takes an op and a file, as in: assay new rms_norm mine.wgsl");
    const op *op;
    TRY(op_find(options->subjects.words[0], &op, error));
    const char *path = options->subjects.words[1];
    const backend *backend = backend_for_ending(path);
    if (!backend && !path_has_ending(path, python_language.ending))
        return REFUSE(error, "%s must end in %s", path, kernel_file_endings(NULL).string);
    text out = {0};
    assay_status status =
        starter_write(op, backend ? backend->language : &python_language, &out, error);
    if (status == ASSAY_OK)
        status = file_replace(path, out.data, out.length, error);
    text_free(&out);
    if (status == ASSAY_OK)
        printf("Wrote %s. Next: assay bench %s\n", path, path);
    return status;
}
