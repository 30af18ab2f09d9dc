import pytest

from wgslfuse.compiler.wgsl.preprocessor import trace
from wgslfuse.plan.source import strip_comments
from wgslfuse.support.errors import CompileError

pytestmark = pytest.mark.no_device


@pytest.fixture
def expand(tmp_path):
    def run(text, **values):
        (tmp_path / "main.wgsl").write_text(text)
        return "\n".join(line.text for line in trace(tmp_path / "main.wgsl", values))

    return run


def test_substitutes_and_keeps_indentation(expand):
    assert expand("  {{a}} {{ b }}", a="array<f16>", b="x\ny") == "  array<f16> x\n  y"


def test_a_value_is_never_expanded_again(expand):
    assert expand("{{a}}", a="{{b}}\n#endif") == "{{b}}\n#endif"


@pytest.mark.parametrize(
    ("dtype", "packed", "expected"), [("f32", True, "A"), ("f16", True, "B"), ("f16", False, "C")]
)
def test_branches(expand, dtype, packed, expected):
    text = "#if dtype != f16\nA\n#elif !packed\nC\n#else\n#if packed\nB\n#endif\n#endif\n"
    assert expand(text, dtype=dtype, packed=packed) == expected


def test_a_branch_not_taken_is_not_evaluated(expand):
    text = '#if a\n#if missing\n#else\n{{missing}}\n#endif\n#include "none"\n#endif\nend'
    assert expand(text, a=0) == "end"


def test_loops(expand):
    text = "#for a in outer\n#for b in inner\n#if b != 1\n{{a}}{{b}}\n#endif\n#endfor\n#endfor"
    assert expand(text, outer=("x", "y"), inner=range(3)).split() == ["x0", "x2", "y0", "y2"]


def test_includes_share_definitions(expand, tmp_path):
    (tmp_path / "types.wgsl").write_text("#define T vec4<{{dtype}}>\n")
    assert expand('#include "types.wgsl"\nvar x: {{T}};', dtype="f16") == "var x: vec4<f16>;"


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("\nlet x: {{dtyp}};", "2:10", "did you mean 'dtype'"),
        ("#if dtype\n", "1:1", "no #endif"),
        ("\n\n#endif", "3:1", "no #if"),
        ("#if dtype\n#else\n#else", "3:1", "after #else"),
        ("#for a in dtype\n#endfor", "1:1", "expected #for name in list"),
        ("#for a in dtype", "1:1", "no #endfor"),
        ("#if a + b", "1:1", "a condition is"),
        ("#inclde x", "1:1", "did you mean 'include'"),
        ('#include "main.wgsl"', "1:1", "too deep"),
        ('#include "gone.wgsl"', "1:1", "cannot read"),
    ],
)
def test_errors_give_file_and_line(expand, text, place, cause):
    with pytest.raises(CompileError, match=f"(?s)main.wgsl:{place}: .*{cause}"):
        expand(text, dtype="f32")


def test_comments_nest_and_end_at_any_line_break():
    source = "a /* b /* c */ // d */ e // f /* \u2028 g"
    assert strip_comments(source).split() == ["a", "e", "g"]
