// One workgroup puts the routes in tiles of 8 that share an expert, with −1 where there are no more.
// A thread looks through all of them for each of its experts.
var<workgroup> tiles_of: array<u32, 1024>;

fn tiles_before(expert: u32) -> u32 {
    var sum = 0u;
    for (var other = 0u; other < expert; other++) {
        sum += tiles_of[other];
    }
    return sum;
}

fn experts_sort(group: Group) {
    let routes = args.rows * args.used;
    for (var own = thread; own < args.experts; own += THREADS) {
        var count = 0u;
        for (var route = 0u; route < routes; route++) {
            count += u32(scratch_load(0u, route) == i32(own));
        }
        tiles_of[own] = ceil_div(count, 8u);
    }
    workgroupBarrier();
    for (var own = thread; own < args.experts; own += THREADS) {
        var place = 8u * tiles_before(own);
        for (var route = 0u; route < routes; route++) {
            if scratch_load(0u, route) == i32(own) {
                scratch_store(args.order_at, place, i32(route));
                place++;
            }
        }
        for (; place % 8u != 0u; place++) {
            scratch_store(args.order_at, place, -1);
        }
    }
    for (var place = 8u * tiles_before(args.experts) + thread; place < 8u * args.tiles;
         place += THREADS) {
        scratch_store(args.order_at, place, -1);
    }
}
