// One threadgroup puts the routes in tiles of 8 that share an expert, with -1 where there are no
// more. A thread looks through all of them for each of its experts.
#include "common/prelude.mh"

struct sort_arguments {
    int routes, experts, tiles;
};

inline int tiles_before(threadgroup const int *tiles_of, int expert) {
    int sum = 0;
    for (int other = 0; other < expert; other++)
        sum += tiles_of[other];
    return sum;
}

kernel void experts_sort(constant sort_arguments &args [[buffer(0)]],
                         device const int *chosen [[buffer(1)]], device int *order [[buffer(2)]],
                         uint member [[thread_index_in_threadgroup]]) {
    threadgroup int tiles_of[1024];
    for (int own = int(member); own < args.experts; own += THREADS) {
        int count = 0;
        for (int route = 0; route < args.routes; route++)
            count += chosen[route] == own ? 1 : 0;
        tiles_of[own] = (count + 7) / 8;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (int own = int(member); own < args.experts; own += THREADS) {
        int place = 8 * tiles_before(tiles_of, own);
        for (int route = 0; route < args.routes; route++)
            if (chosen[route] == own)
                order[place++] = route;
        while (place % 8 != 0)
            order[place++] = -1;
    }
    for (int place = 8 * tiles_before(tiles_of, args.experts) + int(member); place < 8 * args.tiles;
         place += THREADS)
        order[place] = -1;
}
