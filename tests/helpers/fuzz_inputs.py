"""What the fuzzers feed in: mostly well formed, so that it gets past the first checks."""

import re

import yaml
from hypothesis import strategies as st

from tests.helpers.harness import SPECS
from wgslfuse.graph.ops import OPS
from wgslfuse.graph.params import REQUIRED, Kind


def words(text):
    return st.sampled_from(text.split())


def joined(template, *parts):
    return st.builds(template.format, *parts)


def listed(item, most=4):
    return st.lists(item, max_size=most).map(", ".join)


def mostly(usual, rare):
    return st.integers(0, 11).flatmap(lambda roll: rare if roll == 11 else usual)


@st.composite
def mutated(draw, originals, pieces):
    """Bytes with a few stretches dropped, repeated or replaced."""
    data = draw(originals)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        end = start + draw(st.sampled_from([0, 1, 2, 5, 20]))
        piece = draw(st.just(data[start:end]) | st.binary(max_size=2) | pieces.map(str.encode))
        data = data[:start] + piece * draw(mostly(st.integers(0, 2), MANY)) + data[end:]
    return data


MANY = st.sampled_from([17, 40, 150, 1100, 20_000])

# Expressions

EXPRESSION_SPEC = """\
inputs:
  x: [n, 4]
  y: [4]
  cube: [m, n, 2 * k]
  image: [m, 4, 6, 6]
  filter: [4, 4, 3, 3]
  one: []
sizes: {{n: 4, m: 2, k: 2}}
dynamic: {dynamic}
params: {{rate: 0.5}}
ops:
"""

EDGE_NUMBERS = words(
    "0.5 -0.0 1e-320 1e39 1e308 1e999 inf -inf 2147483647 2147483648 4294967296 1e18 1e19 -1e19 "
    f"0x10 1_0 1j True None ... 'a' rate {'9' * 400}"
)
SMALL = mostly(st.integers(-2, 4).map(str), EDGE_NUMBERS)
FORMULAS = st.recursive(
    SMALL | words("n m k"),
    lambda inner: joined("({} {} {})", inner, words("+ - * // % / ** * +"), inner),
    max_leaves=8,
)
EXTENTS = SMALL | words("n m k") | FORMULAS
PICKS = st.one_of(
    EXTENTS,
    words(": ... None ::2"),
    joined("{}:{}:{}", *[st.just("") | EXTENTS] * 3),
)


@st.composite
def calls(draw, tensors):
    """A call of an op in the table, with arguments of the kinds that it takes."""
    op = OPS[draw(st.sampled_from(list(OPS)) | st.sampled_from(_SHAPING_OPS))]
    by_kind = {
        Kind.TENSOR: tensors,
        Kind.TENSORS: joined("[{}]", listed(tensors)),
        Kind.SHAPE: joined("[{}]", listed(EXTENTS)),
        Kind.INTEGERS: SMALL | joined("[{}]", listed(SMALL)),
        Kind.AXES: SMALL | joined("[{}]", listed(SMALL)) | st.just("all"),
        Kind.FLAG: words("true false"),
    }
    arguments = []
    for param in op.params:
        if param.default is REQUIRED or draw(st.booleans()):
            values = by_kind.get(param.kind, SMALL)
            if param.choices:
                values |= st.sampled_from(param.choices)
            if op.name == "conv2d" and param.default is REQUIRED:
                values = mostly(st.just("image" if param is op.params[0] else "filter"), tensors)
            arguments.append(f"{param.name}={draw(mostly(values, FORMULAS))}")
    return f"{op.name}({', '.join(arguments)})"


_SHAPING_OPS = [name for name, op in OPS.items() if op.category != "elementwise"]
TENSORS = st.recursive(
    mostly(words("x _ y cube image filter one rate"), FORMULAS),
    lambda inner: st.one_of(
        calls(inner),
        joined("({} {} {})", inner, mostly(words("+ - * / ** @ < =="), words("// ^ and")), inner),
        joined("{}[{}]", inner, st.lists(PICKS, min_size=1, max_size=3).map(", ".join)),
    ),
    max_leaves=4,
)
PYTHON_PIECES = words(
    "( ) [ ] { } , : := = * ** - ~ . ; \\ ' \" f'{ # lambda not if for x é \u2212 [0] +x \0 \x0c"
) | st.sampled_from(["\n", "\r", " "])
GROWTH = words(
    "concat([_,_]) stack([_,_]) _[None] _*_ _+_ _@_ _[::2] _[:-1] _//k _%(n+1) _*(n+m+k) _**2 "
    "(_+n)//(m+1)+_%k concat([_,_[::2]]) reshape(_,[-1,1])*reshape(_,[-1])"
)


@st.composite
def expression_specs(draw):
    """A sound spec, but for its steps."""
    broken = mutated(TENSORS.map(str.encode), PYTHON_PIECES).map(lambda b: b.decode("latin-1"))
    steps = draw(st.lists(mostly(TENSORS | FORMULAS, broken), min_size=1, max_size=2))
    if draw(st.integers(0, 11)) == 11:
        steps = [draw(words("x y +n cube")), *[draw(GROWTH)] * draw(st.sampled_from([9, 70, 1100]))]
    head = EXPRESSION_SPEC.format(dynamic=draw(words("[] [m] [n] [n,m,k]")))
    return head + yaml.safe_dump(steps, default_style='"')


# Whole specs

YAML_PIECES = words(
    "[ ] { } , : - ? | > # ' \" & * &a *a <<: ! !!binary !!python/name:a %YAML --- ... \\U \\x0 "
    "\\ud800 ``` ~ null é \ufeff \x85 \u2028 0 -1 1e99 inputs: ops: sizes: dynamic: params:"
) | st.sampled_from(["\n", "\r", "\t", " ", "\n  ", "\n- ", ": ", "- "])
NAMES = mostly(words("x y n m out"), words("_ inf if µ μ ../a A a all <<") | st.text(max_size=4))
JUNK = st.recursive(
    st.none() | NAMES | SMALL,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)


def _or_junk(usual):
    return mostly(usual, JUNK)


def _fields(required, **optional):
    return st.fixed_dictionaries(
        {key: _or_junk(value) for key, value in required.items()},
        optional={key: _or_junk(value) for key, value in optional.items()},
    )


_POSITIVE = mostly(st.integers(1, 8), EDGE_NUMBERS)
_SHAPES = st.lists(mostly(words("n m 1 4"), FORMULAS), max_size=3)
_DTYPES = words("f32 f16 half")
_INPUTS = _SHAPES | _fields({"shape": _SHAPES}, dtype=_DTYPES, range=st.tuples(SMALL, SMALL))
_AXES = st.lists(_POSITIVE | EXTENTS, min_size=1, max_size=3)
_STEPS = st.one_of(
    words("relu sum softmax x*n _*rate"),
    st.dictionaries(st.sampled_from(list(OPS)), JUNK, min_size=1, max_size=1),
    joined("{} = x + 1", NAMES),
)
_SHADERS = _fields(
    {"file": st.just("plain_matmul.wgsl"), "bindings": st.just(["x", "out"]), "threads": _AXES},
    workgroup_size=_AXES,
    entry_point=NAMES,
)
_SWEPT = _POSITIVE | st.lists(_POSITIVE, max_size=3)
BUILT_SPECS = _fields(
    {
        "inputs": _fields({"x": _INPUTS}, y=_INPUTS),
        "sizes": _fields({"n": _SWEPT, "m": _SWEPT})
        | st.dictionaries(NAMES, _fields({"n": _POSITIVE, "m": _POSITIVE}), min_size=1, max_size=2),
        "ops": st.lists(_STEPS, min_size=1, max_size=2),
    },
    name=NAMES,
    description=st.text(max_size=8),
    dtypes=_DTYPES,
    tolerance=SMALL,
    outputs=mostly(st.just("x"), NAMES) | st.dictionaries(NAMES, _DTYPES, max_size=2),
    dynamic=st.lists(mostly(words("n m"), NAMES), max_size=2),
    params=st.dictionaries(mostly(st.just("rate"), NAMES), EXTENTS, max_size=2),
    shaders=st.dictionaries(NAMES, _SHADERS, max_size=2),
).map(lambda spec: yaml.safe_dump(spec, sort_keys=False).encode())

EXAMPLES = SPECS.parent / "examples"
REAL_SPECS = st.sampled_from(
    [path.read_bytes() for folder in (SPECS, EXAMPLES) for path in sorted(folder.glob("*.yaml"))]
)


@st.composite
def renumbered(draw):
    """A real spec, with one number changed."""
    data = draw(REAL_SPECS)
    found = draw(st.sampled_from(list(re.finditer(rb"\b\d+\b", data))))
    return data[: found.start()] + draw(EDGE_NUMBERS | SMALL).encode() + data[found.end() :]


SPEC_FILES = st.one_of(
    BUILT_SPECS,
    renumbered(),
    mutated(REAL_SPECS, YAML_PIECES),
    mutated(BUILT_SPECS | REAL_SPECS.map(lambda b: b.decode().encode("utf-16")), YAML_PIECES),
)

# Shaders

SHADER_VALUES = {"dtype": "f16", "n": 4, "off": False, "few": (1, 2), "many": range(40)}
_VALUES = mostly(words("dtype n off few many a"), words("b é 1") | st.text(max_size=3))
_TEXT = st.lists(joined("{{{{{}}}}}", _VALUES) | words("let ; { } {{ }} //"), max_size=4).map(
    " ".join
)
_CONDITIONS = _VALUES | joined("!{}", _VALUES) | joined("{} {} f16", _VALUES, words("== != ="))
_LINES = st.one_of(
    _TEXT,
    joined("#define {} {}", _VALUES, _TEXT),
    st.just("#define n {{n}}{{n}}"),
    joined('#include "{}"', mostly(st.just("part.wgsl"), words("main.wgsl gone . \0"))),
)
_BLOCKS = st.recursive(
    mostly(_LINES, words("#else #endif #endfor #if #for # #é")),
    lambda inner: st.one_of(
        joined("{}\n{}", inner, inner),
        joined("#if {}\n{}\n#elif {}\n#else\n{}\n#endif", _CONDITIONS, inner, _CONDITIONS, inner),
        joined("#for a in {}\n{}\n#endfor", mostly(words("few many"), _VALUES), inner),
        st.builds(
            lambda count, name, body: f"#for a in {name}\n" * count + body + "\n#endfor" * count,
            mostly(st.integers(1, 3), MANY),
            words("few many"),
            inner,
        ),
    ),
    max_leaves=6,
).map(lambda text: text.encode(errors="replace"))
_SHADER_PIECES = words('# {{ }} " ! == in a \ufeff') | st.sampled_from(
    [" ", "\n", "\r", "\n#if n\n", "\n#define n {{n}}{{n}}\n", '\n#include "part.wgsl"\n']
)
SHADER_FILES = _BLOCKS | mutated(
    _BLOCKS | st.just((EXAMPLES / "plain_matmul.wgsl").read_bytes()), _SHADER_PIECES
)
