// What version 0.2 added, on a 64-bit machine.
#include <assay/model.h>

#define VALUE(name, number) _Static_assert((name) == (number), #name " has another value")

VALUE(offsetof(assay_sequence_options, cache), 32);
VALUE(sizeof(assay_cache), 4);
VALUE(ASSAY_CACHE_AUTO, 0);
VALUE(ASSAY_CACHE_F16, 1);
VALUE(ASSAY_CACHE_BF16, 2);
VALUE(ASSAY_CACHE_F32, 3);
