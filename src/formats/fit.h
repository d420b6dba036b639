// Choosing the numbers of a block by a search: for the K types, whose groups have scales of their
// own, and for those with levels in rising order.
#pragma once

#include "formats/format.h"

block_fitter fit_groups;
