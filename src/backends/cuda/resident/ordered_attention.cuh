// rope_store and an invariant attention of one row, as one stage: the bits of tiles.cuh.
//
// Within a span, that order is one chain of sums for each column of the values. So the work is cut
// twice, each time for up to 8 queries of a KV head. An item of the first cut scores one tile of
// keys. One of the second takes a span's scores, and mixes 16 columns. Where there are several
// spans, a further item joins each head's. While the row sees only one tile, the block that scores
// it mixes all the columns, 16 in each warp, and so nothing is handed over.
#pragma once

#include "resident/heads.cuh"
#include "resident/span_mixing.cuh"

constexpr int CHUNKS = ceil_div(GROUP, 8), GROUPS = CHUNKS * KV_HEADS;
constexpr int PART_VALUES = HEAD_DIM + 4; // in the scratch: a span's sums, then its softmax

struct attention_call {
    sequence own;
    TENSOR(OUT) out;
    float scale;
    int kept;
};

inline attention_call attention_of(SPAN_PARAMETERS) {
    return {SEQUENCE(0, 0), out, scale, kept};
}

inline head_group group_of(u32 item) {
    const int kv_head = item % KV_HEADS, earlier = item / KV_HEADS % CHUNKS * 8;
    return {kv_head, kv_head * GROUP + earlier, min(GROUP - earlier, 8)};
}

struct seen_keys : key_range {
    int first_tile = u32(begin) / KEYS, tiles = last_seen(*this) / KEYS - first_tile + 1;
    int spans = span_of(last_seen(*this)) - span_of(begin) + 1;
    int scoring_items = GROUPS * tiles;
    int mixing_items = tiles > 1 ? GROUPS *STRIPS *spans : 0;

    tile_run tiles_of_span(int index) const {
        const int start = (span_of(begin) + index) * SPAN_TILES, first = max(start, first_tile);
        return {first, min(start + SPAN_TILES, first_tile + tiles) - first};
    }
};

inline void fetch(const stage &self, const block_place &place, ring_writer &) {
    sequence own = with_arguments<attention_of>(self).own;
    const seen_keys seen = {own.seen_by(0)};
#pragma unroll 1
    for (u32 item = place.first_item(self); item < seen.scoring_items; item += place.blocks) {
        const int first = (seen.first_tile + item / GROUPS) * KEYS;
        own.kv_head = group_of(item).kv_head;
        prefetch_slots(own, {max(first, seen.begin), min(first + KEYS, seen.end)});
    }
}

// In the mail, the stage's `number` is the most tiles that a row can see.
inline u32 score_values(const stage &self) {
    return SCORES_START + self.number * KEYS;
}

// A later launch may see more tiles than this one, so all of the other half is reset.
inline void conclude(const stage &self, block_state &state) {
#pragma unroll 1
    for (u32 i = 4 * (state.rank * FINISHING_THREADS + threadIdx.x % FINISHING_THREADS);
         i < HEADS * score_values(self); i += 4 * state.blocks * FINISHING_THREADS)
        reset_mail<4>(state.next_mail + self.passed + i);
}

struct attention_memory {
    key_tile keys;
    span_mixer mixer;
    u32 queries[8][32 * helper::ITEMS + 4]; // padded so that eight rows cover all the banks
    alignas(16) float scores[OWN_QUERIES][SCORES_START + KEYS]; // of a lone tile
    float scales[8];
};

// ---- Scoring ----

inline void start_keys(key_tile &tile, const sequence &own, key_range seen, int first,
                       int skipped) {
#pragma unroll 2
    for (u32 i = threadIdx.x; i < KEYS * tile.PIECES; i += COMPUTING_THREADS) {
        const int row = i / tile.PIECES, column = i % tile.PIECES * 8;
        if (first + row != skipped)
            start_piece(tile.piece_at(row, column), own, own.keys, seen, first + row, column);
    }
    commit_copies();
}

// For rotate_heads, as loaded_queries::stage does.
struct head_keeper {
    static constexpr bool MAY_DROP = true;
    attention_memory &memory;
    float scale;
    u32 fresh_row;
    bool keeps_value;

    u32 place_of(int head, u32 column) const {
        if (head >= FIRST_QUERY)
            return shared_address(memory.queries[head - FIRST_QUERY]) + 2 * column;
        if (fresh_row >= KEYS || (head == NEW_VALUE && !keeps_value))
            return NOWHERE;
        const uint4 &piece = head == NEW_KEY ? memory.keys.piece_at(fresh_row, column)
                                             : memory.mixer.piece_at(fresh_row, column, KEYS);
        return shared_address(&piece) + column % 8 * 2;
    }

    float factor_for(int query, const helper::head &head) const {
        query_scaling scaling = scaling_of(head);
        if (is_same<Q_TYPE, f16>)
            scaling.factor = scaling.undo = 1;
        if (threadIdx.x % WARP == 0)
            memory.scales[query] = scaling.undo * fabsf(scale);
        return copysignf(scaling.factor, scale);
    }
};

// Of a lane's query with the four keys from `first` that mma gives it, two of each eight. The
// queries are the upper half of an A operand.
inline floats<4> score_keys(const attention_memory &memory, int query, int first) {
    const int lane = threadIdx.x % WARP;
    floats<4> scores[2] = {};
    UNROLL
    for (int column = 0; column < HEAD_DIM; column += 16) {
        const u32 *own = memory.queries[query] + column / 2 + lane % 4;
        mma_twice<cached>(
            scores, {own[0], 0, own[4], 0},
            memory.keys.read_blocks<false>(memory.keys.line_of(first + lane / 16 * 8, column),
                                           column % 64 / 8 + lane / 8 % 2));
    }
    return {scores[0][0], scores[0][1], scores[1][0], scores[1][1]};
}

// Leaves the scores at `rows`, as span_mixer::weigh takes them.
inline void score_tile(const stage &self, const block_state &state, const attention_call &call,
                       const seen_keys &seen, const helper::rotation &rope, const head_group &group,
                       int index, int fresh, score_rows rows) {
    attention_memory &memory = work_area<attention_memory>();
    const sequence &own = call.own;
    const int first = (seen.first_tile + index) * KEYS, warp = own_warp();
    const int query = min(int(threadIdx.x % WARP / 4), group.queries - 1);
    start_keys(memory.keys, own, seen, first, fresh);
    const head_keeper keeper = {memory, call.scale, u32(fresh - first), seen.tiles == 1};
    rotate_heads(self, state, rope, group, index == 0, keeper);
    wait_for_copies<0>();
    wait_for_computing_warps();
    if (warp >= KEYS / 16)
        return;
    floats<4> scores = score_keys(memory, query, 16 * warp);
    const float scale = memory.scales[query];
    UNROLL
    for (int i = 0; i < 4; i++) {
        const int at = first + 16 * warp + i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
        scores[i] = !seen.contains(at) ? -INFINITY
                    : CAPPED           ? own.capped(scores[i] * scale)
                                       : scores[i];
    }
    if (threadIdx.x % WARP / 4 >= group.queries)
        return;
    rows.post(rows[query] + SCORES_START + index * KEYS + 16 * warp + threadIdx.x % 4 * 4, scores);
    if (index == 0 && warp == 0 && threadIdx.x % 4 == 0)
        rows.post(rows[query], {attended({scale, scale}).softmax[0].unit, 0, 0, 0});
}

// ---- Mixing ----

// The new value's columns of a strip, for the threads that span_mixer::start has left them to.
inline void receive_value(const stage &self, const block_state &state, const helper::rotation &rope,
                          int kv_head, int column, uint4 *piece) {
    const float *sent = state.find(self.inlets[1 + NEW_VALUE]);
    floats<4> runs[2];
    receive(
        runs, sent ? sent + kv_head * HEAD_DIM : nullptr, rope.values.row(0, kv_head),
        [&](int i) { return piece ? column + 4 * i : HEAD_DIM; }, HEAD_DIM);
    bool overflowed = false; // which the store has reported
    UNROLL
    for (int i = 0; i < 8 && piece; i++)
        ((u16 *)piece)[i] = cached::narrow(saturate<cached>(runs[i / 4][i % 4], overflowed));
}

inline float *part_of(const stage &self, const block_state &state, const attention_call &call,
                      int head, int index) {
    return state.scratch + self.scratch + (head * call.kept + index) * PART_VALUES;
}

inline void finish_run(const stage &self, const block_state &state, const attention_call &call,
                       int head, int column, partial_span mixed, int index, bool is_alone) {
    auto [own, sums] = mixed;
    if (!is_alone) {
        float *part = part_of(self, state, call, head, index);
        send(part + column, sums);
        if (column == 0)
            send(part + HEAD_DIM, floats<4>{own.largest, own.total, own.unit, 0});
        return;
    }
    span_softmax all = {-INFINITY, 0, own.unit};
    const span_softmax::factors each = all.join(own);
    UNROLL
    for (int i = 0; i < 4; i++)
        sums[i] = each.joined(0, sums[i]);
    state.deliver(self.outlets[1], head * HEAD_DIM + column, normalizer(all)(sums),
                  call.out.row(0, head), column);
}

// As join_spans.cu.
inline void join_head(const stage &self, const block_state &state, const attention_call &call,
                      int head, int spans) {
    constexpr int AT_ONCE = 4, RUNS = HEAD_DIM / 4;
    float *parts = part_of(self, state, call, head, 0);
    if (own_warp() < ceil_div(RUNS, WARP)) {
        const int column = 4 * min(int(threadIdx.x), RUNS - 1);
        span_softmax softmax = {-INFINITY, 0, 0};
        floats<4> sums = {};
#pragma unroll 1
        for (int first = 0; first < spans; first += AT_ONCE) {
            floats<4> sent[2 * AT_ONCE]; // of each span its sums, then its softmax
            auto address_of = [&](int i) {
                return parts + min(first + i / 2, spans - 1) * PART_VALUES +
                       (i % 2 ? HEAD_DIM : column);
            };
            UNROLL
            for (int i = 0; i < 2 * AT_ONCE; i++)
                sent[i] = peek_run(address_of(i));
            await(sent, address_of);
            softmax.unit = sent[1][2];
            UNROLL
            for (int i = 0; i < AT_ONCE && first + i < spans; i++) {
                const span_softmax::factors each =
                    softmax.join({sent[2 * i + 1][0], sent[2 * i + 1][1], 0});
                UNROLL
                for (int j = 0; j < 4; j++)
                    sums[j] = each.joined(sums[j], sent[2 * i][j]);
            }
        }
        if (threadIdx.x < RUNS)
            state.deliver(self.outlets[1], head * HEAD_DIM + column, normalizer(softmax)(sums),
                          call.out.row(0, head), column);
    }
    wait_for_computing_warps();
#pragma unroll 1
    for (int i = threadIdx.x; i < spans * PART_VALUES / 4; i += COMPUTING_THREADS)
        reset_mail<4>(parts + 4 * i);
}

inline void run(const stage &self, block_state &state) {
    attention_call call = with_arguments<attention_of>(self);
    attention_memory &memory = work_area<attention_memory>();
    const seen_keys seen = {call.own.seen_by(0)};
    const bool is_lone = seen.tiles == 1;
    const int warp = own_warp(), query = threadIdx.x % WARP / 4;
    // Mixing ends last, so it falls to the last blocks, while the next stage gets ready on the
    // first.
    const u32 items =
        is_lone ? GROUPS
                : ceil_div(seen.scoring_items + seen.mixing_items, state.blocks) * state.blocks;
#pragma unroll 1
    for (u32 place = state.first_item(self); place < items; place += state.blocks) {
        const bool scores = place < seen.scoring_items, mixes = is_lone || !scores;
        const int item = scores ? place : place - (items - seen.mixing_items);
        if (item < 0)
            continue;
        const head_group group = group_of(item);
        call.own.kv_head = group.kv_head;
        const auto rope = with_arguments<helper::rotation_of>(self, self.helper_offset);
        const score_rows rows =
            is_lone ? score_rows{memory.scores[0], SCORES_START + KEYS}
                    : score_rows{state.mail + self.passed + group.first_head * score_values(self),
                                 score_values(self)};
        const u32 rest = scores ? 0 : u32(item) / GROUPS;
        const int span = rest / STRIPS, first_column = rest % STRIPS * 16;
        const tile_run tiles = seen.tiles_of_span(span);
        int fresh = find_fresh(call.own, rope);
        fresh = seen.contains(fresh) ? fresh : -1;
        uint4 *skipped = nullptr;
        if (mixes)
            skipped = memory.mixer.start(call.own, seen, tiles, first_column, is_lone, fresh);
        if (scores)
            score_tile(self, state, call, seen, rope, group, item / GROUPS, fresh, rows);
        else if (__any_sync(ALL_LANES, skipped != nullptr))
            receive_value(self, state, rope, group.kv_head, first_column + threadIdx.x % 2 * 8,
                          skipped);
        if (scores)
            wait_for_computing_warps();
        if (!mixes)
            continue;
        if (warp < group.queries)
            memory.mixer.weigh(warp, rows[warp], tiles.first - seen.first_tile, tiles.count);
        wait_for_copies<0>();
        wait_for_computing_warps();
#pragma unroll 1
        for (int strip = warp; strip < (is_lone ? STRIPS : 1); strip += COMPUTING_WARPS) {
            const partial_span mixed =
                memory.mixer.mix(min(query, group.queries - 1), strip, tiles.count, is_lone);
            if (query < group.queries)
                finish_run(self, state, call, group.first_head + query,
                           first_column + 16 * strip + column_of_run(), mixed, span,
                           seen.spans == 1);
        }
        wait_for_computing_warps();
    }
    if (seen.spans == 1)
        return;
#pragma unroll 1
    for (int head = state.first_item(self); head < HEADS; head += state.blocks)
        join_head(self, state, call, head, seen.spans);
}
