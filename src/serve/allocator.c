#include "serve/allocator.h"

#include <stdlib.h>

#ifdef __GLIBC__
#include <malloc.h>

void allocator_share_arenas(void) {
    mallopt(M_ARENA_MAX, 4);
}

void allocator_keep_little(void) {
    mallopt(M_MXFAST, 0); // or small blocks are not joined when they are freed
    mallopt(M_TRIM_THRESHOLD, 256 << 10);
}

void allocator_give_back(void) {
    malloc_trim(0);
}
#else
void allocator_share_arenas(void) {}
void allocator_keep_little(void) {}
void allocator_give_back(void) {}
#endif
