"""Breaks generated shaders in the small ways that a slip in a kernel would."""

import re
from dataclasses import replace

VALUE = r"\b(?:v\d+(?:_lo|_hi|\.lo|\.hi)?|sums?\[?\d+\]?)"
EPSILON = r"\d(?:\.\d+)?e-\d\d|0\.000?1\b"

MUTATIONS = {
    "dropped tail": [(r"(?:<|>=) (?P<count>[1-9]\d*)u", lambda m: _recounted(m, -1))],
    "wrong stride": [(r"[*%] (?P<count>\d+)u", lambda m: _recounted(m, +1))],
    "missing epsilon": [(rf" \+ (?:{EPSILON})", lambda m: "")],
    "missing bias": [
        (rf"= (.+) \+ ({VALUE});", lambda m: f"= {m[1]} + 0.0 * {m[2]};"),
        (r"\+ (q[.\[]\w\]? \* k)", lambda m: f"+ 0.0 * {m[1]}"),
    ],
    "swapped operand": [
        (rf"= ({VALUE}) ([-/]) ({VALUE});", lambda m: f"= {m[3]} {m[2]} {m[1]};"),
        (rf"select\(({VALUE}), ({VALUE}),", lambda m: f"select({m[2]}, {m[1]},"),
        (r"exp2\(\((\S+) - (\S+)\)", lambda m: f"exp2(({m[2]} - {m[1]})"),
        (r"a\.x \* b, (.+?) a\.y \* b", lambda m: f"a.y * b, {m[1]} a.x * b"),
    ],
}


def _recounted(match, step):
    return match[0].replace(match["count"], str(int(match["count"]) + step))


def mutants(program, kind):
    """Each mutant of a kind: its kernel's family, the changed line, and the broken program."""
    for position, (kernel, writer) in enumerate(zip(program.kernels, program.writers, strict=True)):
        for line, dispatch in _broken(kernel.dispatch, kind):
            broken = program.with_kernel(position, replace(kernel, dispatch=dispatch))
            yield writer.family, f"{dispatch.file}: {line.strip()}", broken


def _broken(dispatch, kind):
    lines = dispatch.source.split("\n")
    for number, line in enumerate(lines):
        code = line.partition("//")[0]
        for pattern, mutate in MUTATIONS[kind]:
            for match in re.finditer(pattern, code):
                changed = code[: match.start()] + mutate(match) + code[match.end() :]
                source = "\n".join([*lines[:number], changed, *lines[number + 1 :]])
                yield changed, replace(dispatch, source=source)
    x, y, z = dispatch.workgroups
    if kind == "dropped tail" and x > 1:
        yield "one workgroup fewer", replace(dispatch, workgroups=(x - 1, y, z))
