// The scratch between split_keys.wgsl, or plain.wgsl, and merge_chunks.wgsl. Each query has room for `chunks`
// results: a vector that begins with the largest score and the sum of the weights, then the
// weighted values.
fn chunk_at(query: u32, chunk: u32) -> u32 {
    return (query * args.chunks + chunk) * 16u * (1u + ceil_div(args.value_dim, 4u));
}

// A chunk is `args.chunk` positions. With PER_DOUBLING only the first 2 × PER_DOUBLING are, and the
// length doubles with every PER_DOUBLING more: a short text in a long cache then still has many
// chunks, and a long one not too many.
const PER_DOUBLING = {{ PER_DOUBLING }}u;

fn chunk_of(position: u32) -> u32 {
{% if PER_DOUBLING %}
    let doublings = firstLeadingBit((position / (args.chunk * PER_DOUBLING)) | 1u);
    return PER_DOUBLING * doublings + position / (args.chunk << doublings);
{% else %}
    return position / args.chunk;
{% endif %}
}

fn first_position_of(chunk: u32) -> u32 {
{% if PER_DOUBLING %}
    let doublings = max(chunk / PER_DOUBLING, 1u) - 1u;
    return (chunk - PER_DOUBLING * doublings) * (args.chunk << doublings);
{% else %}
    return chunk * args.chunk;
{% endif %}
}

// How many results a row fills. Its first is the chunk that holds the first key that it sees.
fn chunks_in(seen: Range) -> u32 {
    return select(chunk_of(seen.end - 1u) + 1u - chunk_of(seen.begin), 0u, seen.end == 0u);
}
