// How fragments.wgsl ends when a team takes only some PAIRS of a tile's rows, and other workgroups
// take the rest. Few weights then still give the GPU many threads, each of which makes only one or
// two trips to memory. The four threads of a pair add up their sums, and then the teams do.
{% set LANES = 4 %}
{% set REDUCE = "sum" %}
{% set REDUCED = "vec3f" %}
{% include "common/reduce.wgsl" %}
{% set PIECES = X_ROWS * TILES %}
// (the upper row's sum, the lower one's, the squares), for each pair of each team.
var<workgroup> parts: array<array<vec3f, {{ THREADS / 4 }}>, {{ PIECES }}>;

fn join_teams(group: Group, tile: Tile, sums: ptr<function, Sums>,
              squares: ptr<function, Squares>) {
{% for i in range(PIECES) %}
    {% set row = i / TILES %}
    let part{{i}} =
        sum_over_lanes(group, vec3f((*sums)[{{ row }}][{{ i % TILES }}], (*squares)[{{ row }}]));
    if thread % 4u == 0u {
        parts[{{i}}][thread / 4u] = part{{i}};
    }
{% endfor %}
    workgroupBarrier();

    const OUTPUTS = {{ PAIRS * (2 - GATED) }}u; // of a piece
    let piece = thread / OUTPUTS;
    let pair = thread % {{ PAIRS }}u;
    if piece >= {{ PIECES }}u {
        return;
    }
    var totals: array<vec3f, 4>;
{% for team in range(THREADS / 4 / PAIRS) %}
    totals[{{ team % 4 }}] += parts[piece][{{ team * PAIRS }}u + pair];
{% endfor %}
    let own = (totals[0] + totals[1]) + (totals[2] + totals[3]);
    let row = piece / {{ TILES }}u;
    let upper = group.index * {{ PAIRS }}u % 8u + pair;
{% if NORMED %}
    norm_scale = norm_scale_of(own.z);
{% endif %}
{% if GATED %}
    finish_gated(tile, row, piece % {{ TILES }}u * 8u + upper, own.xy);
{% else %}
    let is_lower = thread % OUTPUTS != pair;
    finish(tile, row, piece % {{ TILES }}u * 16u + upper + 8u * u32(is_lower), 1u,
           vec4f(select(own.x, own.y, is_lower)));
{% endif %}
}
