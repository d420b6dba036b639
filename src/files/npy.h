// Writing .npy files. tensor_file.h reads them.
#pragma once

#include <stdint.h>

enum { NPY_HEADER_BYTES = 192 }; // NumPy aligns the values to 64 bytes

// What goes before the values of a row-major tensor of up to four axes. `type` is such as "<f4".
void npy_write_header(char header[NPY_HEADER_BYTES], const char *type, const int64_t *shape,
                      int rank);
