#include "backends/cuda/globals.h"

#include <stdlib.h>
#include <string.h>

#include "backends/cuda/elf.h"
#include "base/library.h"
#include "base/sizes.h"

static void list_in_elf(const char *file, text *symbols) {
    static const char wanted[] = ".nv.global"; // or .nv.global.init
    elf_header header;
    memcpy(&header, file, sizeof header);
    const char *section_names = file + section_of(file, &header, header.names_section).offset;
    for (size_t i = 0; i < header.section_count; i++) {
        elf_section table = section_of(file, &header, i);
        elf_symbol next;
        for (size_t at = 0; table.type == ELF_SYMBOL_TABLE && at < table.bytes; at += sizeof next) {
            memcpy(&next, file + table.offset + at, sizeof next);
            if (next.bytes > 0 && next.section < header.section_count &&
                strncmp(section_names + section_of(file, &header, next.section).name, wanted,
                        strlen(wanted)) == 0)
                text_add(symbols, "%s\n",
                         file + section_of(file, &header, table.link).offset + next.name);
        }
    }
}

// A declaration is `.global .align 4 .b8 NAME[16];`.
static void list_in_ptx(const char *next, text *symbols) {
    while ((next = strstr(next, ".global ."))) {
        while (*next == '.' || (*next >= '0' && *next <= '9')) {
            next += strcspn(next, " ");
            next += strspn(next, " ");
        }
        text_add(symbols, "%.*s\n", (int)strcspn(next, "[;= "), next);
    }
}

void cuda_list_globals(const cubin *code, text *symbols) {
    if (is_elf(code->data, code->bytes))
        list_in_elf(code->data, symbols);
    else
        list_in_ptx(code->data, symbols);
}

static assay_status fetch(const cuda_driver *driver, CUstream stream, const cuda_global *variable,
                          void *target, assay_error *error) {
    TRY(CUDA_CALL(driver, error, cuMemcpyDtoHAsync, target, variable->address, variable->bytes,
                  stream));
    return CUDA_CALL(driver, error, cuStreamSynchronize, stream);
}

static assay_status note_each(const cuda_driver *driver, CUstream stream, CUmodule module,
                              char *symbols, cuda_global **list, assay_error *error) {
    static const library_symbol finder = {"cuModuleGetGlobal_v2", 0};
    CUresult (*find)(CUdeviceptr *, size_t *, CUmodule, const char *);
    TRY(library_load("libcuda.so.1", &finder, 1, &find, error));
    for (char *rest, *name = strtok_r(symbols, "\n", &rest); name;
         name = strtok_r(NULL, "\n", &rest)) {
        cuda_global found = {.next = *list};
        if (find(&found.address, &found.bytes, module, name) != CUDA_SUCCESS)
            continue; // one of the compiler's own
        cuda_global *variable = malloc(sizeof found + 2 * found.bytes);
        if (!variable)
            return FAIL_NO_MEMORY(error);
        *variable = found;
        *list = variable;
        TRY(fetch(driver, stream, variable, variable->contents, error));
    }
    return ASSAY_OK;
}

assay_status cuda_note_globals(const cuda_driver *driver, CUstream stream, CUmodule module,
                               const cubin *code, cuda_global **list, assay_error *error) {
    text symbols = {0};
    cuda_list_globals(code, &symbols);
    assay_status status = symbols.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
    if (status == ASSAY_OK && symbols.data)
        status = note_each(driver, stream, module, symbols.data, list, error);
    text_free(&symbols);
    return status;
}

void cuda_free_globals(cuda_global *list) {
    while (list) {
        cuda_global *first = list;
        list = first->next;
        free(first);
    }
}

assay_status cuda_restore_globals(const cuda_driver *driver, CUstream stream, cuda_global *list,
                                  bool *changed, assay_error *error) {
    for (cuda_global *next = list; next; next = next->next) {
        uint8_t *held = next->contents + next->bytes;
        TRY(fetch(driver, stream, next, held, error));
        if (memcmp(held, next->contents, next->bytes) == 0)
            continue;
        *changed = true;
        TRY(CUDA_CALL(driver, error, cuMemcpyHtoDAsync, next->address, next->contents, next->bytes,
                      stream));
        TRY(CUDA_CALL(driver, error, cuStreamSynchronize, stream));
    }
    return ASSAY_OK;
}
