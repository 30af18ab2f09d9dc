"""One query to a wide workgroup, for a cache that is too short to be worth a split and a merge.

A *team* has a thread for each word of a key, and takes a few keys at a step. It sums their values
under a peak of its own, and the teams meet only at the end.
"""

from dataclasses import dataclass
from pathlib import Path

from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.attention.domain import Work
from wgslfuse.compiler.kernels.attention.frame import Frame
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import Expr, joined, wgsl
from wgslfuse.compiler.wgsl.values import QUAD
from wgslfuse.plan.dtypes import WORD_BYTES
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.index import Var
from wgslfuse.symbolic.shapes import ceil_div, power_of_two

JOINED = 8
"""The teams whose sums one thread adds up."""

_TEMPLATE = Path(__file__).with_name("one_query.wgsl")


@dataclass(frozen=True)
class Teams:
    threads: int
    turns: int
    """The keys that a team takes at a step."""

    def pitch(self, team: int) -> int:
        """A word for each thread, and a gap after each team that keeps it on other banks."""
        return self.threads // team * (team + 1)

    def exchange_words(self, team: int, lanes: int) -> int:
        return ceil_div(max(lanes, self.turns), QUAD) * self.pitch(team)

    def workgroup_bytes(self, team: int, lanes: int) -> int:
        teams, joined_sums = self.threads // team, lanes // QUAD * self.threads // JOINED
        scalars = sum(ceil_div(count, QUAD) for count in (1, teams, teams // JOINED))
        return (self.exchange_words(team, lanes) + joined_sums + scalars) * WORD_BYTES


def team_size(work: Work, lanes: int) -> int:
    return power_of_two(ceil_div(max(work.depth, work.width), lanes))


def write_entry_point(group: Group, settings: Teams, target: Target) -> EntryPoint:
    frame = Frame(group, group.lanes, target)
    attention, lanes = frame.attention, frame.lanes
    team = team_size(attention.work, lanes)
    teams = settings.threads // team
    values: dict[str, object] = {
        "team": team,
        "members": range(team),
        "teams": teams,
        "turns": range(settings.turns),
        "dot_quads": range(ceil_div(settings.turns, QUAD)),
        "dot_quad_count": ceil_div(settings.turns, QUAD),
        "step": teams * settings.turns,
        "quads": range(lanes // QUAD),
        "quad_count": lanes // QUAD,
        "pitch": settings.pitch(team),
        "exchange_words": settings.exchange_words(team, lanes),
        "joined": range(JOINED),
        "joiners": settings.threads // JOINED,
        "crews": range(teams // JOINED),
        "crew_count": teams // JOINED,
        "k_type": frame.k.type,
        "v_type": frame.v.type,
        **_loads_and_products(frame, settings, team),
    }
    threads_to_a_key = f"{team} thread{'s' * (team > 1)} to a key"
    return frame.entry_point(
        _TEMPLATE,
        values,
        kind="a query to a workgroup",
        detail=f"{threads_to_a_key}, and {values['step']} keys at a step",
        workgroups=attention.batch * attention.rows,
        threads=settings.threads,
        workgroup_bytes=settings.workgroup_bytes(team, lanes),
        scores_in_lanes=False,
    )


def _loads_and_products(frame: Frame, settings: Teams, team: int) -> dict[str, Expr]:
    attention, q, k, v = frame.attention, frame.q, frame.k, frame.v
    teams, turns = settings.threads // team, range(settings.turns)
    member = Var("member", team).index
    first = Var("first", attention.keys + 2 * teams * settings.turns).index
    query, fetch, multiply = Code(), Code(), Code()
    query.line("let query = {};", q.load(Var("row", attention.rows).index, member))
    for quad, held in enumerate(q.quads("query")):
        query.line("let {} = {};", f"q{quad}", q.or_zero(held, member))
    for turn in turns:
        for operand in (k, v):
            load = operand.load(first + turn * teams, member)
            fetch.line("{} = {};", f"{operand.name}{turn}", load)
        dots = (wgsl("dot({}, {})", f"q{n}", held) for n, held in enumerate(k.quads(f"k{turn}")))
        multiply.line("let {} = {};", f"dot{turn}", joined(" + ", dots))
        word = joined(", ", v.quads(f"v{turn}"))
        multiply.line("let {} = {}({});", f"value{turn}", frame.word_type, word)
    for quad, start in enumerate(turns[::QUAD]):
        four = ", ".join(f"dot{min(turn, turns[-1])}" for turn in range(start, start + QUAD))
        multiply.line(f"exchange[{quad * settings.pitch(team)}u + seat + member] = vec4f({four});")
    return {"query": query.finished(), "fetch": fetch.finished(), "multiply": multiply.finished()}
