// assay check FILE --compile-only
#pragma once

#include "cli.h"

assay_status compile_kernel_files(const options *options, bool *any_failed, assay_error *error);
