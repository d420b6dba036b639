// What the command stores: results, which are then compared and drawn, and tuning records.
#include <stdlib.h>

#include "fuzz/targets.h"
#include "harness/report/report.h"
#include "harness/results/comparison.h"
#include "runtime/records.h"

#define SAMPLE "tests/data/results.json"

static void make_results(const seeding *out) {
    seed_with_file(out, SAMPLE);
}

static assay_status compare_and_draw(saved_run runs[2], const char *path, assay_error *error) {
    TRY(saved_run_read(path, &runs[1], error));
    ASSERT_OK(saved_run_read(SAMPLE, &runs[0], error), error);
    text page = {0};
    report_write(runs, 2, &page);
    text_free(&page);
    comparison changes = {0};
    assay_status status = compare_runs(&runs[0], &runs[1], 0.02, &changes, error);
    free(changes.pairs);
    return status;
}

static assay_status run_results(const char *folder, span input, assay_error *error) {
    test_path path = write_input(folder, "results.json", input);
    saved_run runs[2] = {0};
    assay_status status = compare_and_draw(runs, path.string, error);
    saved_run_free(&runs[0]);
    saved_run_free(&runs[1]);
    return status;
}

const fuzz_target target_results = {"results", make_results, run_results};

// ---- Tuning records ----

static void make_records(const seeding *out) {
    out->visit(span_of("\xef\xbb\xbf" RECORDS_HEADING "1\r\nmatmul m=1 k=64\tnaive\n\n" //
                       RECORDS_HEADING "1\nadd\tplain\nmatmul m=1 k=64\ttiled\n"),
               out->user);
}

static assay_status run_records(const char *folder, span input, assay_error *error) {
    records found = {0};
    string_append(found.path, sizeof found.path, "%s",
                  write_input(folder, "records", input).string);
    TRY(records_load(&found, error));
    for (int i = 0; i < found.count; i++)
        assert_ptr_equal(records_find(&found, found.entries[i].key), found.entries[i].value);
    records_free(&found);
    return ASSAY_OK;
}

const fuzz_target target_records = {"records", make_records, run_records};
