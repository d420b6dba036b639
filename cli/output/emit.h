// --emit: the source that each case's kernels are compiled from.
#pragma once

#include "harness/session/session.h"

assay_status session_emit(const session *self, assay_error *error);
