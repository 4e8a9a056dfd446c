"""Writes expected.json: what transformers' Jinja makes of each template here, or null where it refuses."""

import json
from pathlib import Path

from transformers.utils.chat_template_utils import _compile_jinja_template

VARIABLES = {
    "m": [{"role": "user", "content": " Grüße\n"}, {"role": "tool", "content": None, "n": 2}],
    "d": {"b": [1, 2.0, True, None], "a": {"items": "it's", "é": '"\n😀'}, "e": {}},
    "s": "a,b,,c",
}
TEMPLATES = [
    "  {% if 1 %}\n  x\n  {%+ endif %}\n{# c #}\n {{- 1 -}} \n{% if 1 +%}\ny{% endif %}\r\n\n",
    "{% raw %}{{ a }}{% endraw %}{{ {'a': {'b': 1}} }}{{ '}}' }}{{ 'a\\x41\\u00e9\\q' \"b\" }}",
    "{{ d }} {{ d|tojson }} {{ d|tojson(indent=2, sort_keys=true) }} {{ d.a|tojson(ensure_ascii=true) }}",
    "{{ d.b|tojson(separators=(',', ':')) }} {{ (1,) }} {{ 1e3 }} {{ 7 // 2 }} {{ -7 % 3 }} {{ 2 ** 3 / 4 }}",
    "{{ m[0].content|trim|upper }} {{ m[0].content[2:5] }} {{ s[::-1] }} "
    "{{ s[-1] }} {{ m.1.n }} {{ d.b[5:] }}",
    "{{ s.split(',') }} {{ s.rsplit(',', 1) }} {{ ' a  b '.split() }} "
    "{{ s.replace(',', '-', 2) }} {{ s.find('b') }}",
    "{% for x in m if x.content %}{{ loop.index }}/{{ loop.length }}{{ loop.last }}{% else %}no{% endfor %}",
    "{% set x = 1 %}{% for i in range(5) %}{% set x = x + i %}{% if i == 1 %}{% continue %}{% endif %}"
    "{{ x }}{% if i > 2 %}{% break %}{% endif %}{% endfor %}{{ x }}",
    "{% set ns = namespace(t=0) %}{% for k, v in d|dictsort %}"
    "{% set ns.t = ns.t + v|length %}{% endfor %}{{ ns.t }}",
    "{% macro f(n, c='.') %}{{ c }}{% if n %}{{ f(n - 1, c=c ~ n) }}{% endif %}{% endmacro %}{{ f(2) }}",
    "{% set t | upper %}a{{ s }}{% endset %}{{ t }}{% filter trim %} x {% endfilter %}",
    "{{ m|map(attribute='role')|join('+') }} {{ m|selectattr('n', 'defined')|list|length }} "
    "{{ d.b|reject('none')|list }}",
    "{{ u }}|{{ u is defined }}|{{ u|default('x') }}|{{ m[1].content.z is undefined }}|"
    "{{ 'y' if u }}|{{ 1 in u }}",
    "{{ d.a['items'] }} {{ d.a.items is callable }} {{ d.get('z', 3) }} "
    "{{ 1 < 2 < 2 }} {{ 0 or 'b' }} {{ not 1 in [2] }}",
    "{{ 'a\nb\n\nc'|indent(2) }} {{ '%s=%d' % ('a', 1) }} {{ '{}{n}'.format(1, n=2) }} {{ '<' + 'x'|safe }}",
    "{{ [3, 1, 3]|unique|sort|list }} {{ ['b', 'A']|max }} {{ '3.7'|int }} "
    "{{ 2.5|round }} {{ 'aB c'|capitalize }}",
    "{{ u.a }}",
    "{{ 'a' + 1 }}",
    "{{ d.b.append(1) }}",
    "{{ raise_exception('no') }}",
    "{% if 1 %}",
    "{{ 1 + }}",
]


def rendered(source):
    try:
        return _compile_jinja_template(source).render(**VARIABLES)
    except Exception:
        return None


cases = [{"template": source, "text": rendered(source)} for source in TEMPLATES]
document = json.dumps({"variables": VARIABLES, "cases": cases}, indent=1, ensure_ascii=False)
Path(__file__).with_name("expected.json").write_text(document + "\n")
