// A workgroup takes TILE × TILE outputs, and each thread keeps ROW_RUNS by COLUMN_RUNS blocks of 4
// × 4 of them in registers. A step along k is then an outer product of vectors from workgroup
// memory: at 8 × 8 outputs a thread, 4 reads feed 64 multiply-adds.
//
// Both operands are staged DEPTH columns at a time with k outermost. A thread moves a block of 4 ×
// 4 values, which it transposes in registers unless the operand is stored transposed already. It
// fetches the next block before it multiplies, so that the wait for memory is hidden.
//
// Takes any types and strides; WHOLE says that k is a multiple of DEPTH. The sum runs along k in
// order.
{% include "matmul/product.wgsl" %}
const TILE = {{ TILE }}u;
const DEPTH = {{ DEPTH }}u;
const ACROSS = TILE / {{ 4 * COLUMN_RUNS }}u; // threads
const DOWN = TILE / {{ 4 * ROW_RUNS }}u;
{% set BLOCKS = TILE * DEPTH / 16 %}

alias Block = array<vec4f, 4>; // 4 rows by 4 values of k, in runs that lie as they do in memory

// Which block this thread moves: its run of rows, and its run of k. Neighbours read whole sectors.
fn my_block(is_transposed: bool) -> vec2u {
    let index = thread % {{ BLOCKS }}u;
    let pair = select(2u, 1u, is_transposed);
    return vec2u(index / pair % (TILE / 4u), index / pair / (TILE / 4u) * pair + index % pair);
}

{% for operand in range(2) %}
    {% if operand == 0 %}
        {% set t = "x" %}
        {% set transposed = X_TRANSPOSED %}
    {% else %}
        {% set t = "w" %}
        {% set transposed = W_TRANSPOSED %}
    {% endif %}
var<workgroup> {{t}}_stage: array<array<vec4f, {{ TILE / 4 }}>, {{ DEPTH }}>;

fn fetch_{{t}}(tile: Tile, start: u32) -> Block {
    let block = 4u * my_block({{ transposed == 1 }});
    let k = start + block.y;
    var runs: Block;
    {% if transposed %}
    let first = {% if operand == 0 %}tile.row{% else %}tile.column{% endif %} + block.x;
    let rows = {% if operand == 0 %}args.m{% else %}args.n{% endif %};
        {% for i in range(4) %}
    runs[{{i}}] =
        {{t}}_load4_until({{t}}_row(tile.batch, min(k + {{i}}u, args.k - 1u)), first, rows);
    runs[{{i}}] = select(vec4f(), runs[{{i}}], k + {{i}}u < args.k);
        {% endfor %}
    {% elif WHOLE %}
        {% for i in range(4) %}
    runs[{{i}}] = {{t}}_load4({{t}}_row_of(tile, block.x + {{i}}u), k);
        {% endfor %}
    {% else %}
        {% for i in range(4) %}
    runs[{{i}}] = {{t}}_load4_until({{t}}_row_of(tile, block.x + {{i}}u), k, args.k);
        {% endfor %}
    {% endif %}
    {% if (operand == 0 and HAS_X_SCALES) or (operand == 1 and HAS_W_SCALES) %}
        {% for i in range(4) %}
    runs[{{i}}] *= {{t}}_scale(tile, block.x + {{i}}u, k);
        {% endfor %}
    {% endif %}
    return runs;
}

fn stage_{{t}}(runs: Block) {
    let block = my_block({{ transposed == 1 }});
    {% for i in range(4) %}
        {% if transposed %}
    {{t}}_stage[4u * block.y + {{i}}u][block.x] = runs[{{i}}];
        {% else %}
    {{t}}_stage[4u * block.y + {{i}}u][block.x] =
        vec4f(runs[0][{{i}}], runs[1][{{i}}], runs[2][{{i}}], runs[3][{{i}}]);
        {% endif %}
    {% endfor %}
}

{% endfor %}
{% if THREADS == BLOCKS %}
fn fetch(tile: Tile, start: u32) -> array<Block, 2> {
    return array(fetch_x(tile, start), fetch_w(tile, start));
}

fn put(fetched: array<Block, 2>) {
    stage_x(fetched[0]);
    stage_w(fetched[1]);
}
{% else %}
// Half of the threads move x, and half move w.
fn fetch(tile: Tile, start: u32) -> Block {
    if thread < {{ BLOCKS }}u {
        return fetch_x(tile, start);
    }
    return fetch_w(tile, start);
}

fn put(fetched: Block) {
    if thread < {{ BLOCKS }}u {
        stage_x(fetched);
    } else {
        stage_w(fetched);
    }
}
{% endif %}

var<private> sums: array<array<vec4f, {{ COLUMN_RUNS }}>, {{ 4 * ROW_RUNS }}>;

fn add_outer_product(k: u32, down: u32, across: u32) {
{% for i in range(ROW_RUNS) %}
    let x{{i}} = x_stage[k][down + {{i}}u * DOWN];
{% endfor %}
{% for j in range(COLUMN_RUNS) %}
    let w{{j}} = w_stage[k][across + {{j}}u * ACROSS];
{% endfor %}
{% for i in range(4 * ROW_RUNS) %}
    {% for j in range(COLUMN_RUNS) %}
    sums[{{i}}][{{j}}] = fma(vec4f(x{{ i / 4 }}[{{ i % 4 }}]), w{{j}}, sums[{{i}}][{{j}}]);
    {% endfor %}
{% endfor %}
}

fn matmul_register_tiles(group: Group) {
    let tile = tile_at(group.index, TILE, TILE);
    // 32 neighbouring threads form a patch of 4 by 8, which reads the fewest different vectors.
    let down = thread / (4u * ACROSS) * 4u + thread / 8u % 4u;
    let across = thread / 32u % (ACROSS / 8u) * 8u + thread % 8u;
    put(fetch(tile, 0u));
    for (var start = 0u; start < args.k; start += DEPTH) {
        workgroupBarrier();
        let next = fetch(tile, select(start, start + DEPTH, start + DEPTH < args.k));
{% for k in range(DEPTH) %}
        add_outer_product({{k}}u, down, across);
{% endfor %}
        workgroupBarrier();
        put(next);
    }

{% for i in range(4 * ROW_RUNS) %}
    {% for j in range(COLUMN_RUNS) %}
    finish(tile, 4u * (down + {{ i / 4 }}u * DOWN) + {{ i % 4 }}u, 4u * (across + {{j}}u * ACROSS),
           4u, sums[{{i}}][{{j}}]);
    {% endfor %}
{% endfor %}
}
