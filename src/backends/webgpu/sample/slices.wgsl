// A workgroup for each slice of a row, which leaves that slice's best tokens as candidates. The
// best of the row are among them. A slice that has too few fills up with masked keys.
{% set TAKEN_WHOLE = 0 %}
{% include "sample/search.wgsl" %}
fn sample_slices(group: Group) {
    let begin = group.index % args.slices * args.slice;
    let row = group.index / args.slices;
    let asked = request_of(row);
    let pool = Pool(row, begin, clamp(asked.vocab, begin, begin + args.slice), false);
    let count = gather_best(pool, ranks_needed(asked));
    for (var i = 2u * thread; i < args.kept; i += 2u * THREADS) {
        let first = select(vec2u(), best[i], i < count);
        let second = select(vec2u(), best[i + 1u], i + 1u < count);
        candidates_write16(8u * (group.index * args.kept + i), vec4u(first, second));
    }
}
