"""Gives a model the checkpoint of `--weights`, and says which cases go without one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wgslfuse.support.errors import InputError
from wgslfuse.support.files import user_path

if TYPE_CHECKING:
    from wgslfuse.frontend.yaml.spec import Spec
    from wgslfuse.plan.plan import Case


def with_checkpoint(specs: list[Spec], weights: Path | None) -> list[Spec]:
    if not weights:
        return specs
    if (count := sum(spec.is_model for spec in specs)) != 1:
        raise InputError(
            f"--weights is for one spec with `weights`, and there are {count}",
            hint="name its file" if count else None,
        )
    from wgslfuse.frontend.checkpoints import open_checkpoint

    open_checkpoint(weights)  # A slip in the path is refused even where no case would read it.
    return [replace(s, checkpoint=user_path(weights)) if s.is_model else s for s in specs]


def at_test_sizes(cases: Iterable[tuple[Spec, Case]]) -> str:
    """Those that leave their spec's checkpoint unused."""
    unused = (f"{s.name}/{c.size}" for s, c in cases if s.checkpoint and s.is_test_size(c.size))
    return ", ".join(dict.fromkeys(unused))


def without_checkpoint(cases: Iterable[tuple[Spec, Case]]) -> str:
    """The names of the models that have none."""
    return ", ".join(dict.fromkeys(s.name for s, _ in cases if s.is_model and not s.checkpoint))


def say_what_is_seeded(cases: Sequence[tuple[Spec, Case]]) -> None:
    if names := at_test_sizes(cases):
        click.echo(f"The weights are seeded at the test size {names}.", err=True)
    if names := without_checkpoint(cases):
        click.echo(f"No checkpoint for {names}: the weights are seeded. See --weights.", err=True)
