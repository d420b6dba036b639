// Giving a call's tensors their places on a device.
#pragma once

#include "runtime/backend.h"

// Gives a view its place in the tensor's buffer, if it fits there and the device can read it.
assay_status view_place(view *self, const assay_tensor *tensor, const assay_device *device,
                        assay_error *error);

// Validates a call in full. The problem holds a reference to each of its buffers, which are new
// ones for i32 inputs in host memory. Release it even after a failure.
assay_status call_bind(assay_device *device, const op_call *call, problem *problem,
                       assay_error *error);
void problem_release(problem *self);
