// Saving what has been done when a signal asks the command to end.
//
// A case may take minutes, and a driver's call cannot be cut short. So a thread of its own saves at
// once, while the main thread is still at work, and then lets the signal end the process.
#pragma once

#include "base/error.h"

typedef void interrupt_saver(void *user);

// Until interrupt_unwatch, SIGINT, SIGTERM, SIGHUP and SIGPIPE call `save`, unless they are ignored
// (as by nohup). It runs only between interrupt_allow and interrupt_defer, where the caller must
// leave alone all that it reads.
assay_status interrupt_watch(interrupt_saver *save, void *user, assay_error *error);
void interrupt_allow(void);
void interrupt_defer(void);

// A signal that was deferred until now ends the process, with no call of `save`.
void interrupt_unwatch(void);
