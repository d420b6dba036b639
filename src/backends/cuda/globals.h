// The `__device__` and static variables of a user's kernel, which outlast its launches.
#pragma once

#include "backends/cuda/compiler.h"
#include "backends/cuda/driver.h"

typedef struct cuda_global {
    struct cuda_global *next;
    CUdeviceptr address;
    size_t bytes;
    uint8_t contents[]; // as it was loaded, and then as much room again
} cuda_global;

// Appends the symbol of each variable in a cubin or in PTX, and a newline. This needs no GPU.
void cuda_list_globals(const cubin *code, text *symbols);

// Notes what the variables of a module that was just loaded hold. Free them even after a failure.
assay_status cuda_note_globals(const cuda_driver *driver, CUstream stream, CUmodule module,
                               const cubin *code, cuda_global **list, assay_error *error);
void cuda_free_globals(cuda_global *list);

// Puts that back, and sets `changed` if any variable held something else.
assay_status cuda_restore_globals(const cuda_driver *driver, CUstream stream, cuda_global *list,
                                  bool *changed, assay_error *error);
