// The parts of 64-bit ELF that lead to a cubin's symbols and code. Not every system has <elf.h>.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct elf_header {
    uint8_t identity[40];
    uint64_t sections_offset;
    uint8_t unused[12];
    uint16_t section_count, names_section;
} elf_header;

typedef struct elf_section {
    uint32_t name, type;
    uint64_t flags, address, offset, bytes;
    uint32_t link, info;
    uint64_t alignment, entry_bytes;
} elf_section;

typedef struct elf_symbol {
    uint32_t name;
    uint8_t info, other;
    uint16_t section;
    uint64_t value, bytes;
} elf_symbol;

enum { ELF_SYMBOL_TABLE = 2 }; // a section's type
enum { ELF_EXECUTABLE = 4 };   // one of its flags

static inline elf_section section_of(const char *file, const elf_header *header, size_t index) {
    elf_section section;
    memcpy(&section, file + header->sections_offset + index * sizeof section, sizeof section);
    return section;
}

static inline bool is_elf(const void *file, size_t bytes) {
    return bytes >= sizeof(elf_header) && memcmp(file, "\177ELF", 4) == 0;
}
