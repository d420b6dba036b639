// For tests of bad calls. The macros use the test's `bed`.
#pragma once

#include "support/devices.h"

#define REFUSED(call, cause) ASSERT_FAILS(call, &bed->error, ASSAY_ERROR_ARGUMENT, cause)
#define GIVES_NULL(call, status_, cause)                                                           \
    ASSERT_FAILS((call) ? ASSAY_OK : bed->error.status, &bed->error, status_, cause)

// An op must be refused alike by a batch and when run alone.
#define OP_REFUSED(op, cause)                                                                      \
    assert_op_refused_at(__FILE__, __LINE__, bed, op, ASSAY_ERROR_ARGUMENT, cause)
void assert_op_refused_at(const char *file, int line, testbed *bed, const assay_op *op,
                          assay_status status, const char *cause);

// A tensor at the start of a new buffer of 4,096 bytes.
#define TENSOR(type, ...) ASSAY_TENSOR(testbed_buffer(bed, 4096), type, __VA_ARGS__)
#define F32(...) TENSOR(ASSAY_F32, __VA_ARGS__)
