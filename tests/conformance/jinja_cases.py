"""Small templates for each part of the language, and the variables that they see."""

from pathlib import Path

VARIABLES = {
    "s": '  Héllo, wörld! Straße\n\tit\'s "so" \U0001f600\x1f ',
    "n": [3, 1.5, -2, 10, 1e21, 1e-7, 0.1, 100000.0],
    "d": {"b": 1, "A": [True, None, {}], "items": "own", "c": {"x": "<é>\\\u2028\x7f\x00"}},
    "people": [
        {"name": "bo", "age": 30, "pet": {"kind": "cat"}},
        {"name": "Al", "age": 25, "pet": None},
        {"name": "cy", "age": 30},
    ],
}

EXPRESSIONS = Path(__file__).with_name("jinja_expressions.txt").read_text("utf-8").splitlines()

STATEMENTS = [
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
    "a\r\n\t{# note #}\r\nb\rc\n\n",
    "a  {% if true %}  b  {% endif %}  \n  {{ 1 }}\n  {%+ if true +%}\nc{% endif %}",
    "a \n {%- if true -%} \n b \n {{- 1 -}} \n {#- x -#} \n c{% endif %} {#+ x +#}\n",
    "{% if true %}  {% if true %}a{% endif %}\n  {% endif %} { b } }} %} #}",
    "a\n {% raw %}\n{{ b }}{% if %} \n {% endraw %}\nc {%- raw -%} d {%- endraw -%} e",
    "{% if 0 %}a{% elif nothing %}b{% elif 1 %}c{% else %}d{% endif %}{% if 1: %}e{% endif %}",
    "{% for x in 'abc' %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first,"
    " loop.last, loop.length, loop.previtem, loop.nextitem, loop.cycle(1, 2) }}{% endfor %}",
    "{% for p in people if p.age > 25 %}{{ loop.index }}{{ loop.changed(p.age) }}{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}{% for k in d %}{{ k }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}",
    "{% for a in 1, 2 %}{{ a }}{% endfor %}",
    "{% for a, b in [(1, 2, 3)] %}{% endfor %}",
    "{% for x in nothing %}a{% else %}b{% endfor %}{% for x in n if 0 %}{% else %}c{% endfor %}",
    "{% for x in none %}{% endfor %}",
    "{% for i in range(9) %}{% if i is odd %}{% continue %}{% elif i > 5 %}{% break %}{% endif %}"
    "{% for j in 'ab' %}{{ loop.index }}{% break %}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% break %}",
    "{% set a = 1 %}{% for i in 'xy' %}{{ a }}{% set a = a + 1 %}{{ a }}{% endfor %}{{ a }}{{ i }}",
    "{% if true %}{% set a, b = 1, 2 %}{% endif %}{{ a + b }}{% set s = s[2] %}{{ s }}",
    "{% set ns = namespace(t='') %}{% for x in 'ab' %}{% set old = ns.t %}"
    "{% set ns.t = ns.t + x %}{{ old + '-' }}{% endfor %}{{ ns.t }}",
    "{% set d.b = 1 %}",
    "{% set a | trim | upper %} x{% set b = 1 %} {% endset %}{{ a }}{{ b }}",
    "{% set g = n | select %}{{ g | first }}{{ g | list }}{{ g | list }}",
    "{% filter upper %}a{{ 'b' }}{% endfilter %}",
    "{% with a = 1, s = s[2] %}{{ a, s }}{% endwith %}{{ a }}",
    "{% macro m(a, b=2, c=b + 1) %}{{ a, b, c, late }}{% set n = 0 %}{% endmacro %}"
    "{% set late = 1 %}"
    "{{ m() }}{{ m(1, c=5) | length }}{% for late in 'x' %}{{ m(0, 7) }}{% endfor %}{{ n }}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(20) }}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}[{{ caller(a) }}]{% endmacro %}{% call(x) m(1) %}{{ x + 1 }}{% endcall %}",
    "{% generation %}a{% set b = 1 %}{% endgeneration %}{{ b }}",
    "{{ tools, documents, add_generation_prompt, eos_token, bos_token is defined }}",
    "{% if true %}",
    "{% endif %}",
    "{% for x in n %}{% endif %}",
    "{# open",
    "{% include 'other' %}",
    "{% do n %}",
]

CASES = ["{{ " + each + " }}" for each in EXPRESSIONS] + STATEMENTS
