// The scratch between split_keys.wgsl and merge_chunks.wgsl. Each query has room for `chunks`
// results: a vector that begins with the largest score and the sum of the weights, then the
// weighted values.
fn chunk_at(query: u32, chunk: u32) -> u32 {
    return (query * args.chunks + chunk) * (16u + 4u * args.head_dim);
}

// How many of them a row fills. Its first is the chunk that holds the first key that it sees.
fn chunks_in(seen: Range) -> u32 {
    return ceil_div(seen.end, args.chunk) - seen.begin / args.chunk;
}

