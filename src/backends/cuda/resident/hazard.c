#include "backends/cuda/resident/hazard.h"

#include <stdint.h>

enum { CS2R = 0x805, SRZ = 0xff, ALWAYS = 7 };
enum { CLEARING_CYCLES = 6 }; // the least that the compiler otherwise leaves

typedef struct instruction {
    unsigned opcode, predicate, target, sources[3], special, stall_cycles;
} instruction;

enum { INSTRUCTION_BYTES = 16 };

static instruction decode(const uint8_t *bytes) {
    return (instruction){.opcode = bytes[0] | (bytes[1] & 0xfU) << 8,
                         .predicate = bytes[1] >> 4U,
                         .target = bytes[2],
                         .sources = {bytes[3], bytes[4], bytes[8]},
                         .special = bytes[9],
                         .stall_cycles = bytes[13] >> 1U & 0xfU};
}

static bool is_read_too_soon(instruction clear, const uint8_t *next, const uint8_t *end) {
    unsigned pair = clear.target / 2, cycles = clear.stall_cycles;
    bool may_be_replaced = false;
    for (; next < end && cycles < CLEARING_CYCLES; next += INSTRUCTION_BYTES) {
        instruction later = decode(next);
        for (int i = 0; i < 3; i++)
            if (may_be_replaced && later.sources[i] / 2 == pair)
                return true;
        may_be_replaced |= later.predicate != ALWAYS && later.target / 2 == pair;
        cycles += later.stall_cycles;
    }
    return false;
}

// Code is aligned in the file, and the rest of it is unlikely to look like this.
bool cubin_has_hazard(const void *image, size_t bytes) {
    const uint8_t *next = image, *end = next + bytes / INSTRUCTION_BYTES * INSTRUCTION_BYTES;
    for (; next < end; next += INSTRUCTION_BYTES) {
        instruction first = decode(next);
        if (first.opcode == CS2R && first.special == SRZ &&
            is_read_too_soon(first, next + INSTRUCTION_BYTES, end))
            return true;
    }
    return false;
}
