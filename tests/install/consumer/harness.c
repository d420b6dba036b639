// Checks an op. It too has names that are inside the library, and it calls the kernel library.
#include <assay/harness.h>
#include <stdio.h>
#include <string.h>

int session_start = 1, team_new = 2;

int main(void) {
    assay_error error = {0};
    assay_harness_results *results;
    const char *settings[] = {"rows=2", "dim=8", NULL};
    if (assay_harness_run(ASSAY_HARNESS(.subject = "add", .settings = settings,
                                        .device = ASSAY_DEVICE(.id = "cpu", .threads = 1)),
                          &results, &error))
        fprintf(stderr, "%s\n", error.message);
    bool passed = assay_harness_passed(results);
    assay_harness_free(results);
    return !passed || strcmp(assay_type_name(ASSAY_F16), "f16") != 0;
}
