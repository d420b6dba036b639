// assay report
#include <string.h>

#include "cli.h"
#include "harness/report/report.h"
#include "output/output.h"

static assay_status check_usage(const options *options, assay_error *error) {
    if (options->subjects.count == 0)
        return REFUSE(error, "report needs a results file; `assay bench --json FILE` writes one");
    if (!options->output)
        return REFUSE(error, "report needs somewhere to write: -o report.html");
    // `assay report -o *.json` would otherwise replace the first of the results.
    const char *extension = strrchr(options->output, '.');
    if (extension && strcmp(extension, ".json") == 0)
        return REFUSE(error, "the report is HTML, so it will not be written to %s",
                      options->output);
    return ASSAY_OK;
}

static assay_status report(const options *options, saved_run *runs, text *page,
                           assay_error *error) {
    TRY(check_usage(options, error));
    for (int i = 0; i < options->subjects.count; i++)
        TRY(saved_run_read(options->subjects.words[i], &runs[i], error));
    report_write(runs, options->subjects.count, page);
    return output_write(options->output, page, error);
}

assay_status command_report(const options *options, bool *any_failed, assay_error *error) {
    *any_failed = false; // failed results are the report's subject, and no failure of its own
    saved_run runs[MOST_WORDS] = {0};
    text page = {0};
    assay_status status = report(options, runs, &page, error);
    text_free(&page);
    for (int i = 0; i < options->subjects.count; i++)
        saved_run_free(&runs[i]);
    return status;
}
