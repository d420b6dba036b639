// Shapes for the products of a few rows on tensor cores.
#include "backends/cuda/matmul/shapes.h"
#include "formats/fragments.h"

enum { MOST_WARPS = 16 };

static int64_t steps_of_k(const problem *problem) {
    return ceil_div(problem->axes[MATMUL_K], FRAGMENT_COLUMNS);
}

// Each multiprocessor's share of the rows of w, in tiles.
static int64_t share_of_tiles(const problem *problem, const capabilities *device) {
    return ceil_div(ceil_div(problem->axes[MATMUL_N], FRAGMENT_ROWS), device->compute_units);
}

// That a lane needs for a tile of weights. Scales of several parts take some more to work out.
static int registers_for_tile(const view *w) {
    const format *storage = format_of(w->type);
    int held = (int)ceil_div(format_bytes(w->type, 16 * 64), 4 * WARP);
    return held + (storage->has_minimum || storage->group_scale_bits ? 4 : 0);
}

// All blocks should run at once, evenly spread, since a second wave costs a second trip to memory.
mma_shape shape_for_rows_mma(const problem *problem, const capabilities *device) {
    enum { WEIGHT_REGISTERS = 48 };
    const view *w = &problem->views[MATMUL_W];
    int64_t steps = steps_of_k(problem), tiles = share_of_tiles(problem, device);
    int64_t held = WEIGHT_REGISTERS / registers_for_tile(w);
    if (tiles <= min_i64(held, 4)) { // latency decides: a block each, and one round if it can be
        int64_t turns = ceil_div(steps, MOST_WARPS), fit = min_i64(held / tiles, 4);
        int warps = (int)ceil_div(steps, turns);
        // Two blocks of more warps would leave them too few registers to load all of x at once.
        return (mma_shape){.warps = warps,
                           .tiles = (int)tiles,
                           .depth = (int)(turns <= fit ? turns : min_i64(fit, 2)),
                           .resident = warps > 8 ? 1 : 2};
    }
    // Bandwidth decides, and each multiprocessor has two blocks. Tiles that share a block share its
    // loads of x, which would otherwise outweigh small weights.
    mma_shape shape = {.warps = (int)min_i64(steps, MOST_WARPS / 2), .depth = 1, .resident = 2};
    int half = (int)ceil_div(tiles, 2);
    if (w->type == ASSAY_F8_E4M3) {
        shape.tiles = 4;
    } else if (w->packing) {
        shape.tiles = half <= min_i64(held, 7) ? half : 4;
    } else if (problem->axes[MATMUL_M] > 2) {
        shape.tiles = 2;
    } else {
        int64_t turns = ceil_div(steps, shape.warps);
        shape.tiles = 1;
        shape.depth =
            turns % 3 && turns % 2 == 0 ? 2 : 3; // a round that is partly empty costs in full
    }
    return shape;
}

int shape_staged_weight_bytes(const view *w, int tiles) {
    const format *storage = format_of(w->type);
    int with_scales = (int)round_up(tiles, ceil_div(storage->block_values, FRAGMENT_COLUMNS));
    return tiles * fragments_integer_bytes(storage) + with_scales * fragments_scale_bytes(storage);
}

// A ring takes longer to start than plain loads do. Weights of 8 bits need little unpacking, and
// gain only where the blocks of rows_mma.cu would not all run at once.
bool shape_pays_to_stage(const problem *problem, const capabilities *device) {
    enum { LEAST_STEPS = 16, LEAST_TILES = 96 }; // along k, and for each multiprocessor in all
    const view *w = &problem->views[MATMUL_W];
    int64_t steps = steps_of_k(problem), share = share_of_tiles(problem, device);
    return device->architecture == 90 && w->packing && steps >= LEAST_STEPS &&
           share * steps >= LEAST_TILES && (format_of(w->type)->integer_bits < 8 || share > 10);
}

// A block takes as many tiles as it has registers and room for, since they share its work on x. But
// where that is little, two blocks hide each other's waits better than one. The ring holds just
// enough to keep memory busy: more would delay the loads of x, which queue behind it.
staged_shape shape_for_rows_staged(const problem *problem, const capabilities *device, int rows,
                                   int x_terms) {
    enum { RING_BYTES = 64 * KIB, MOST_TILES = 8, MOST_STAGES = 4 };
    enum { PAIRED_STAGES = 3, PAIRED_RING_BYTES = 96 * KIB }; // of each of the two
    const view *w = &problem->views[MATMUL_W];
    int64_t share = share_of_tiles(problem, device);
    int warps = share > 4 ? MOST_WARPS / 2 : rows > 8 ? 12 : MOST_WARPS;
    int resident = rows == 8 && warps == 8 ? 2 : 1;
    int tile_bytes = shape_staged_weight_bytes(w, warps);
    int64_t most_tiles = clamp_i64((resident == 2 ? 48 : 72) * KIB / tile_bytes, 1, MOST_TILES);
    // Halving an odd share adds a tile, which is too dear where unpacking looks up levels.
    bool pairs = resident == 2 && x_terms == 1 && !(share % 2 && format_of(w->type)->levels);
    int64_t blocks = ceil_div(share, most_tiles);
    int64_t tiles = ceil_div(share, blocks > 1 || pairs ? round_up(blocks, resident) : 1);
    int64_t stages = pairs && PAIRED_STAGES * tiles * tile_bytes <= PAIRED_RING_BYTES
                         ? PAIRED_STAGES
                         : clamp_i64(RING_BYTES / (tiles * tile_bytes), 2, MOST_STAGES);
    return (staged_shape){.rows = rows,
                          .warps = warps,
                          .tiles = (int)tiles,
                          .stages = (int)stages,
                          .resident = resident};
}
