#include "support/refusals.h"

void assert_op_refused_at(const char *file, int line, testbed *bed, const assay_op *op,
                          assay_status status, const char *cause) {
    assay_error *error = &bed->error;
    assay_batch *batch = testbed_batch(bed);
    assert_int_equal(assay_batch_add(batch, op), status);
    assert_failure_at(file, line, assay_batch_submit(batch, error), error, status, cause);
    assert_failure_at(file, line, assay_run(bed->device, op, error), error, status, cause);
    assert_int_equal(assay_run(bed->device, op, NULL), status);
}
