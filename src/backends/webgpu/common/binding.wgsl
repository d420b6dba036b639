// A binding is an array of the widest element that all its tensors can be moved in. Part of a word is
// written with an atomic, unless it is an f16 and the device has them.
{% set halves = only_f16 and F16 %}
{% if grain == 16 %}
alias Element{{ binding }} = vec4u;
{% elif grain == 8 %}
alias Element{{ binding }} = vec2u;
{% elif halves %}
alias Element{{ binding }} = f16;
{% else %}
alias Element{{ binding }} = u32;
{% endif %}
{% set atomic = grain <= 2 and not halves %}
{% set shift = log2(max(grain, 4)) - halves %}
{% for w in range(windows) %}
@group(0) @binding({{ 1 + first_window + w }})
var<storage, {% if writable %}read_write{% else %}read{% endif %}> window{{ first_window + w }}:
    array<{% if atomic %}atomic<u32>{% else %}Element{{ binding }}{% endif %}>;
{% endfor %}

// The element that holds a byte of binding {{ binding }}.
fn get{{ binding }}(byte: u32) -> Element{{ binding }} {
{% for i in range(windows) %}
    {% set w = windows - 1 - i %}
    {% if w > 0 %}
    if byte >= {{ w * window_bytes }}u {
    {% endif %}
    {% if atomic %}
    return atomicLoad(&window{{ first_window + w }}[(byte - {{ w * window_bytes }}u) >> 2u]);
    {% else %}
    return window{{ first_window + w }}[(byte - {{ w * window_bytes }}u) >> {{ shift }}u];
    {% endif %}
    {% if w > 0 %}
    }
    {% endif %}
{% endfor %}
}

{% if writable %}
{% if atomic %}
// Another thread may own the rest of the word, so this flips bits instead of storing them.
{% endif %}
fn set{{ binding }}(byte: u32, element: Element{{ binding }}) {
{% for w in range(windows) %}
    {% if windows > 1 %}
    if byte / {{ window_bytes }}u == {{ w }}u {
    {% endif %}
    {% if atomic %}
    atomicXor(&window{{ first_window + w }}[(byte - {{ w * window_bytes }}u) >> 2u], element);
    {% else %}
    window{{ first_window + w }}[(byte - {{ w * window_bytes }}u) >> {{ shift }}u] = element;
    {% endif %}
    {% if windows > 1 %}
    }
    {% endif %}
{% endfor %}
}

{% endif %}
