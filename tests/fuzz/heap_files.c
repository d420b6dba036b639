// ASan cannot see a read past the end of a mapped file, so the linker's --wrap puts these in place
// of mapping: each file is a block of the heap, of just its size.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"
#include "files/tensor_file.h"
#include "support/wrap.h"

WRAP(assay_status, file_map, const char *path, mapped_file *file, assay_error *error) {
    TRY(real_file_map(path, file, error));
    mapped_file mapped = *file;
    if (!mapped.data)
        return ASSAY_OK;
    uint8_t *copy = malloc(mapped.bytes);
    file->data = copy ? memcpy(copy, mapped.data, mapped.bytes) : NULL;
    munmap((void *)mapped.data, mapped.bytes);
    return copy ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

WRAP(void, file_unmap, mapped_file *file) {
    free((void *)file->data);
    *file = (mapped_file){0};
}

// Giving back pages of the heap would zero them.
WRAP(void, tensor_file_evict, const file_tensor *tensor) {
    (void)tensor;
}
