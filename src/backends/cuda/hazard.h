// A fault in the machine code that the assembler of CUDA 13.0 can give for Hopper:
//
//     CS2R R4, SRZ                  clears two registers, in more cycles than arithmetic takes
//     @P1 IMAD.WIDE R4, ...
//     ISETP.NE P0, R4, RZ           is spaced for the IMAD alone
//
// Where P1 is false, the last reads what R4 held before it was cleared. A pointer that is null
// unless some condition holds is enough to cause it, in any kernel: see test_cuda_hazard.c.
#pragma once

#include <stddef.h>

// Makes each such CS2R wait the missing cycles, and returns how many there were. It takes any field
// that can name a register as one, since a needless wait does no harm.
int cubin_mend_hazards(void *image, size_t bytes);
