// Compiling a slow kernel in another process, while quicker ones with the same results stand in.
// Unlike a thread, which the compiler gives no way to stop, that need not be waited for at exit,
// and it still fills the cache. Very many kernels at once are shared among processes too, since
// NVRTC parses one at a time in each. Only CUDA does either, and defines these.
#pragma once

#include "base/error.h"

#define COMPILE_HELPER_ARGUMENT "__compile"

// From now on this process may start `program` with that argument. Only a command that someone
// waits for should: no benchmark, and never the libraries themselves.
void compile_helper_allow(const char *program);

// What the program must then do, with the arguments after that one.
assay_status compile_helper_serve(int count, char **arguments, assay_error *error);
