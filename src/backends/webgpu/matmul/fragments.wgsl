// A few rows of x times packed weights: the part that does not depend on how they are multiplied.
//
// In the layout of formats/fragments.h, 32 threads read a tile of 16 rows by 64 columns with
// 16-byte loads. Thread 4g + t gets rows g and g + 8, and 4 columns of each slice of 16. A
// workgroup takes TILES tiles one above the other, which share each load of x, and its teams of 32
// take turns along k. A round loads DEPTH such steps before it uses any. Nothing here needs
// subgroups.
//
// It takes X_ROWS rows of x at a time. The order of the sum depends on THREADS alone. The file that
// includes this provides Activations, load_activations and add_products.
{% include "matmul/product.wgsl" %}
const TEAMS = THREADS / 32u;
const COLUMNS = {{ 16 * TILES }}u;

// One thread's share of a tile.
struct Fragment {
    words: array<vec4u, {{ 2 - (W_TYPE == "q4_0") }}>,
    scales: array<vec2f, 4>, // of each slice, for its two rows
}

fn load_fragment(w: u32, step: u32) -> Fragment {
    let tile = w / 16u + step;
    let lane = thread % 32u;
    var fragment: Fragment;
{% if W_TYPE == "q4_0" %}
    fragment.words[0] = w_read16(512u * tile + 16u * lane);
{% else %}
    fragment.words = array(w_read16(1024u * tile + 16u * lane),
                           w_read16(1024u * tile + 512u + 16u * lane));
{% endif %}
{% if W_TYPE == "wq8" %}
    let at = args.w_tensor.scales + 256u * tile + 32u * (lane / 4u);
    let first = bitcast<vec4f>(w_read16(at));
    let second = bitcast<vec4f>(w_read16(at + 16u));
    fragment.scales = array(first.xy, first.zw, second.xy, second.zw);
{% else %}
    let halves = w_read8(args.w_tensor.scales + 64u * tile + 8u * (lane / 4u));
    fragment.scales =
        array(widen_f16(halves.x), widen_f16(halves.x), widen_f16(halves.y), widen_f16(halves.y));
{% endif %}
    return fragment;
}

// Each column's parts lie in a row of their own, padded to spread the rows over the banks.
var<workgroup> parts: array<array<f32, {{ THREADS / 8 + 1 }}>, {{ 16 * TILES }}>;

fn matmul_fragments(group: Group) {
    let tile = tile_at(group.index, {{ X_ROWS }}u, COLUMNS);
    let steps = ceil_div(args.k, 64u);
    var sums: array<array<vec2f, {{ TILES }}>, {{ X_ROWS }}>;
    for (var start = thread / 32u; start < steps; start += {{ DEPTH }}u * TEAMS) {
        var fragments: array<array<Fragment, {{ TILES }}>, {{ DEPTH }}>;
{% for step in range(DEPTH) %}
    {% for i in range(TILES) %}
        fragments[{{ step }}][{{i}}] =
            load_fragment(w_row_of(tile, {{ 16 * i }}u),
                          min(start + {{ step }}u * TEAMS, steps - 1u));
    {% endfor %}
{% endfor %}
        var x: Activations;
{% for step in range(DEPTH) %}
    {% for row in range(X_ROWS) %}
        x = load_activations(tile, {{ row }}u, start + {{ step }}u * TEAMS);
        {% for i in range(TILES) %}
        sums[{{ row }}][{{i}}] =
            add_products(sums[{{ row }}][{{i}}], fragments[{{ step }}][{{i}}], x);
        {% endfor %}
    {% endfor %}
{% endfor %}
    }

    let g = thread / 4u % 8u;
    let part = thread / 32u * 4u + thread % 4u;
{% for row in range(X_ROWS) %}
    {% if row > 0 %}
    workgroupBarrier();
    {% endif %}
    {% for i in range(TILES) %}
    parts[{{ 16 * i }}u + g][part] = sums[{{ row }}][{{i}}].x;
    parts[{{ 16 * i + 8 }}u + g][part] = sums[{{ row }}][{{i}}].y;
    {% endfor %}
    workgroupBarrier();
    if thread < COLUMNS {
        sums[{{ row }}][0].x = add_parts(thread);
    }
{% endfor %}
    for (var row = 0u; row < {{ X_ROWS }}u && thread < COLUMNS; row++) {
        var own = sums[0][0].x;
{% for row in range(1, X_ROWS) %}
        own = select(own, sums[{{ row }}][0].x, row == {{ row }}u);
{% endfor %}
        finish(tile, row, thread, 1u, vec4f(own));
    }
}

fn add_parts(column: u32) -> f32 {
    let own = &parts[column];
    var sums = vec4f();
{% for i in range(0, THREADS / 8, 4) %}
    sums += vec4f((*own)[{{i}}], (*own)[{{ i + 1 }}], (*own)[{{ i + 2 }}], (*own)[{{ i + 3 }}]);
{% endfor %}
    return total(sums);
}

