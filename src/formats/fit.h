// Choosing the numbers of a block whose groups have scales of their own: Q4_K, Q5_K and Q6_K.
#pragma once

#include "formats/format.h"

block_fitter fit_groups;
