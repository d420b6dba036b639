// A user's function as a subject. It runs in this process, and gets the device's own pointers.
#pragma once

#include <assay/harness.h>

#include "harness/check/case.h"
#include "harness/check/subject.h"
#include "runtime/backend.h"

typedef struct callback {
    variant variant; // first, so that its `call` can find the rest
    assay_harness_callback *function;
    void *user;
} callback;

// Fails on a device whose memory has no pointers.
assay_status callback_open(callback *self, const assay_device *device,
                           assay_harness_callback *function, void *user, assay_error *error);

// Gives a case far guards, and plain weights where the device would have packed them.
void callback_prepare_case(const assay_device *device, test_case *test_case);

// Declares the arithmetic that the case's math allows.
subject callback_subject(callback *self, const test_case *test_case);
