// The scratch between split_keys.wgsl and merge_chunks.wgsl. Each query has room for `chunks`
// results: a vector that begins with the largest score and the sum of the weights, then the
// weighted values.
fn chunk_at(query: u32, chunk: u32) -> u32 {
    return (query * args.chunks + chunk) * (16u + 4u * args.head_dim);
}

// A chunk is `args.chunk` positions. With WIDENS only the first 64 are, and after every 32 more the
// length doubles: a short text in a long cache then still has many chunks, and a long one not too many.
fn chunk_of(position: u32) -> u32 {
{% if WIDENS %}
    let doublings = firstLeadingBit((position / args.chunk) | 32u) - 5u;
    return 32u * doublings + position / (args.chunk << doublings);
{% else %}
    return position / args.chunk;
{% endif %}
}

fn first_position_of(chunk: u32) -> u32 {
{% if WIDENS %}
    let doublings = max(chunk / 32u, 1u) - 1u;
    return (chunk - 32u * doublings) * (args.chunk << doublings);
{% else %}
    return chunk * args.chunk;
{% endif %}
}

// How many results a row fills. Its first is the chunk that holds the first key that it sees.
fn chunks_in(seen: Range) -> u32 {
    return chunk_of(seen.end - 1u) + 1u - chunk_of(seen.begin);
}
