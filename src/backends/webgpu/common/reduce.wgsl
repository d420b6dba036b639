// {{ REDUCE }}_over_lanes combines a value from each of LANES neighbouring threads, and gives all
// of them the result. The whole workgroup must call it. REDUCE is "sum", "max", or the name of any
// other way to combine two REDUCED values, for which the kernel provides the function NAME_of.
//
// Within 32 lanes it is a butterfly. A step is a shuffle if the partner is in the same subgroup,
// and goes through workgroup memory if not, so the order of a sum is the same with subgroups of any
// size, or none. The results of each 32 are then combined in order.
var<workgroup> {{ REDUCE }}_exchange: array<{{ REDUCED }}, {{ THREADS }}>;

{% if REDUCE == "sum" or REDUCE == "max" %}
fn {{ REDUCE }}_of(a: {{ REDUCED }}, b: {{ REDUCED }}) -> {{ REDUCED }} {
    return {% if REDUCE == "sum" %}a + b{% else %}max(a, b){% endif %};
}

{% endif %}
fn {{ REDUCE }}_publish(value: {{ REDUCED }}) {
    workgroupBarrier(); // the last exchange may still be being read
    {{ REDUCE }}_exchange[thread] = value;
    workgroupBarrier();
}

fn {{ REDUCE }}_partner(group: Group, value: {{ REDUCED }}, distance: u32) -> {{ REDUCED }} {
{% if SUBGROUPS %}
    if distance < 4u || distance < group.subgroup_size { // no subgroup is smaller than 4
        return subgroupShuffleXor(value, distance);
    }
{% endif %}
    {{ REDUCE }}_publish(value);
    return {{ REDUCE }}_exchange[thread ^ distance];
}

fn {{ REDUCE }}_over_lanes(group: Group, value: {{ REDUCED }}) -> {{ REDUCED }} {
    var result = value;
{% for step in range(log2(min(LANES, 32))) %}
    result = {{ REDUCE }}_of(result, {{ REDUCE }}_partner(group, result, {{ pow(2, step) }}u));
{% endfor %}
{% if LANES > 32 %}
    {{ REDUCE }}_publish(result);
    let first = thread & ~{{ LANES - 1 }}u;
    result = {{ REDUCE }}_exchange[first];
    {% for lane in range(32, LANES, 32) %}
    result = {{ REDUCE }}_of(result, {{ REDUCE }}_exchange[first + {{ lane }}u]);
    {% endfor %}
{% endif %}
    return result;
}

