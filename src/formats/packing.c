#include "formats/packing.h"

#include "formats/fragments.h"
#include "formats/panels.h"

bool packing_can_hold(packing layout, const view *plain) {
    return layout == PACKING_FRAGMENTS ? fragments_can_hold(plain)
                                       : layout == PACKING_PANELS && panels_can_hold(plain);
}

view packing_describe(packing layout, const view *plain) {
    return (layout == PACKING_FRAGMENTS ? fragments_describe : panels_describe)(plain);
}

void packing_fill(packing layout, const view *plain, const void *data, void *packed) {
    (layout == PACKING_FRAGMENTS ? fragments_pack : panels_pack)(plain, data, packed);
}
