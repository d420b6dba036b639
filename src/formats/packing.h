// The layouts that assay_pack can produce, behind one interface.
#pragma once

#include "formats/view.h"

// Whether `plain` can be packed this way. False for PACKING_NONE, and for a number that is no
// layout.
bool packing_can_hold(packing layout, const view *plain);

// The view of the packed copy.
view packing_describe(packing layout, const view *plain);

// Fills the packing_describe(layout, plain).bytes of `packed` from `data`.
void packing_fill(packing layout, const view *plain, const void *data, void *packed);
