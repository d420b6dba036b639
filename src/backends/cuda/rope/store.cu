// rope_store in one kernel. When decoding it is all latency, so whatever does not depend on the
// product before it (weights, position, angles) is begun while that is still running.
// After the wait there is one round of loads, one sum over a warp, and the stores.
//
// A warp takes HEADS heads of one row, of q, of the keys or of the values, and they share its
// angles.
#include "rope/store.cuh"
#include "rope/values.cuh"

KERNEL rope_store(ROPE_STORE_PARAMETERS) {
    const u32 q_warps = ceil_div(heads, HEADS), kv_warps = ceil_div(kv_heads, HEADS);
    const u32 warp = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
    const u32 line = warp / (q_warps + 2 * kv_warps), role = warp % (q_warps + 2 * kv_warps);
    const u32 batch = line / rows, row = line % rows;

    start_next_kernel();
    if (!constants_settled || batch >= batches)
        wait_for_previous_kernel();
    if (batch >= batches)
        return;
    const row_place place = place_of_row(PAGING, positions, position, batch, row, capacity);

    bool overflowed = false;
    auto move_heads = [&](auto from, auto norm, auto to, u32 to_row, u32 first_head, u32 count,
                          auto saturated_to) {
        head weights, turns, own[HEADS];
        if (norm.present)
            weights.load(norm.row());
        turns = frequencies{first_turns, log_step, warp_step, factors}.turns_at(place.position);

        wait_for_previous_kernel();
        UNROLL
        for (int i = 0; i < HEADS; i++)
            if (i == 0 || first_head + i < count)
                own[i].load(from[batch].row(row, first_head + i));
        UNROLL
        for (int i = 0; i < HEADS; i++) {
            if (norm.present)
                own[i].normalise(weights, eps);
            own[i].rotate(turns);
        }
        UNROLL
        for (int i = 0; i < HEADS; i++)
            if (i == 0 || first_head + i < count)
                own[i].store<decltype(saturated_to)>(to.row(to_row, first_head + i), key_factor,
                                                     overflowed);
    };

    const u32 kv_head = keys.present ? (role - q_warps) % kv_warps * HEADS : 0;
    if (role < q_warps || !keys.present)
        move_heads(q, q_norm, out[batch], row, role * HEADS, heads, f32());
    else if (!place.is_kept)
        wait_for_previous_kernel();
    else if (role < q_warps + kv_warps)
        move_heads(keys, key_norm, key_cache[place.page], place.slot, kv_head, kv_heads,
                   KEY_CACHE_TYPE());
    else
        move_values<HEADS>(values[batch], row, value_norm, eps, value_cache[place.page], place.slot,
                           kv_head, kv_heads, value_factor, overflowed);
    if (place.was_clamped || overflowed)
        *clamped = 1;
}
