#include "backends/cuda/hazard.h"

#include "backends/cuda/elf.h"

enum { CS2R = 0x805, SRZ = 0xff, ALWAYS = 7 };
enum { CLEARING_CYCLES = 6 }; // the least that the compiler otherwise leaves

typedef struct instruction {
    unsigned opcode, predicate, target, sources[3], special, stall_cycles;
} instruction;

enum { INSTRUCTION_BYTES = 16, STALL_BYTE = 13 };

static instruction decode(const uint8_t *bytes) {
    return (instruction){.opcode = bytes[0] | (bytes[1] & 0xfU) << 8,
                         .predicate = bytes[1] >> 4U,
                         .target = bytes[2],
                         .sources = {bytes[3], bytes[4], bytes[8]},
                         .special = bytes[9],
                         .stall_cycles = bytes[STALL_BYTE] >> 1U & 0xfU};
}

static unsigned missing_cycles(instruction clear, const uint8_t *next, const uint8_t *end) {
    unsigned pair = clear.target / 2, cycles = clear.stall_cycles;
    bool may_be_replaced = false;
    for (; next < end && cycles < CLEARING_CYCLES; next += INSTRUCTION_BYTES) {
        instruction later = decode(next);
        for (int i = 0; i < 3; i++)
            if (may_be_replaced && later.sources[i] / 2 == pair)
                return CLEARING_CYCLES - cycles;
        may_be_replaced |= later.predicate != ALWAYS && later.target / 2 == pair;
        cycles += later.stall_cycles;
    }
    return 0;
}

static int mend_code(uint8_t *next, size_t bytes) {
    int count = 0;
    for (uint8_t *end = next + bytes; next < end; next += INSTRUCTION_BYTES) {
        instruction first = decode(next);
        unsigned missing = first.opcode == CS2R && first.special == SRZ
                               ? missing_cycles(first, next + INSTRUCTION_BYTES, end)
                               : 0;
        next[STALL_BYTE] += (uint8_t)(missing << 1U);
        count += missing > 0;
    }
    return count;
}

int cubin_mend_hazards(void *image, size_t bytes) {
    if (!is_elf(image, bytes))
        return 0;
    elf_header header;
    memcpy(&header, image, sizeof header);
    int count = 0;
    for (size_t i = 0; i < header.section_count; i++) {
        elf_section section = section_of(image, &header, i);
        if (section.flags & ELF_EXECUTABLE)
            count += mend_code((uint8_t *)image + section.offset, section.bytes);
    }
    return count;
}
