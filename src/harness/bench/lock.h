// A lock on a device across processes, so that no Assay disturbs another's timings.
#pragma once

#include "runtime/backend.h"

// Timing needs the device to itself; checks may share it. Calls `on_wait` before it blocks. Returns
// a descriptor to close, or -1 if there can be no lock here, which is no reason not to run.
int device_lock(const assay_device *device, bool exclusive, void on_wait(void *user), void *user);
