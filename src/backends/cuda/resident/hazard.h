// A fault in the machine code that NVRTC 13.0 can give for Hopper:
//
//     CS2R R16, SRZ                 clears two registers, in more cycles than arithmetic takes
//     @P0 IMAD.WIDE R16, ...
//     ISETP.NE P0, R16, RZ          is spaced for the IMAD alone
//
// Where P0 is false, the last reads what R16 held before it was cleared. In a resident kernel that
// has taken a null pointer for mail. Each new chain is scheduled anew, so no test can rule it out.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Errs toward true: it takes any field that can name a register as one.
bool cubin_has_hazard(const void *image, size_t bytes);
