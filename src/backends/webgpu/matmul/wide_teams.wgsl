// How fragments.wgsl ends when a team takes whole tiles: its sums meet in workgroup memory, for one
// row of x after another.

// Each column's parts lie in a row of their own, padded to spread the rows over the banks. The
// squares have the last.
var<workgroup> parts: array<array<f32, {{ THREADS / 8 + 1 }}>, {{ 16 * TILES + NORMED }}>;

fn join_teams(group: Group, tile: Tile, sums: ptr<function, Sums>,
              squares: ptr<function, Squares>) {
    let g = thread / 4u % 8u;
    let part = thread / 32u * 4u + thread % 4u;
{% for row in range(X_ROWS) %}
    {% if row > 0 %}
    workgroupBarrier();
    {% endif %}
    {% for i in range(TILES) %}
    parts[{{ 16 * i }}u + g][part] = (*sums)[{{ row }}][{{i}}].x;
    parts[{{ 16 * i + 8 }}u + g][part] = (*sums)[{{ row }}][{{i}}].y;
    {% endfor %}
    {% if NORMED %}
    if g == 0u {
        parts[COLUMNS][part] = (*squares)[{{ row }}];
    }
    {% endif %}
    workgroupBarrier();
    {% if GATED %}
    if thread < COLUMNS / 2u {
        let gate = gate_of(thread);
        (*sums)[{{ row }}][0] = vec2f(add_parts(gate), add_parts(gate + GATE_ROWS));
    {% else %}
    if thread < COLUMNS {
        (*sums)[{{ row }}][0].x = add_parts(thread);
    {% endif %}
    {% if NORMED %}
        (*squares)[{{ row }}] = add_parts(COLUMNS);
    {% endif %}
    }
{% endfor %}
    for (var row = 0u; row < {{ X_ROWS }}u && thread < COLUMNS / {{ 1 + GATED }}u; row++) {
        var own = (*sums)[0][0];
{% for row in range(1, X_ROWS) %}
        own = select(own, (*sums)[{{ row }}][0], row == {{ row }}u);
{% endfor %}
{% if NORMED %}
        set_norm_scale(*squares, row);
{% endif %}
{% if GATED %}
        finish_gated(tile, row, thread, own);
{% else %}
        finish(tile, row, thread, 1u, own.xxxx);
{% endif %}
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

