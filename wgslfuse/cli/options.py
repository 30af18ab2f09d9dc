"""The options that commands share, and what they select."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wgslfuse.cli.features import FeatureType, web_target
from wgslfuse.cli.weights import say_what_is_seeded, with_checkpoint
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.target import WEB, SubgroupMatrix, Target
from wgslfuse.plan.tuning import find_tuning
from wgslfuse.runtime.engines import DEFAULT_ENGINE, ENGINES, choose_engine
from wgslfuse.support.errors import InputError, suggest
from wgslfuse.support.files import user_path
from wgslfuse.support.settings import (
    ADAPTER_VARIABLE,
    CACHE_DIR_VARIABLE,
    ENGINE_VARIABLE,
    tuning_file,
)
from wgslfuse.support.stored_json import as_json_text

if TYPE_CHECKING:
    from wgslfuse.frontend.yaml.spec import Spec
    from wgslfuse.plan.plan import Case
    from wgslfuse.runtime.device import Device

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

ALL_SIZES = "all"
_LONGEST_BUDGET = 86400
PATH = click.Path(path_type=Path)

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document, and all else on stderr."
)
cache_dir_option = click.option(
    "--cache-dir", type=PATH, help=f"Where compiled shaders are kept. Or set {CACHE_DIR_VARIABLE}."
)
adapter_option = click.option(
    "--adapter", help=f"Part of an adapter's name or back end. Or set {ADAPTER_VARIABLE}."
)
engine_option = click.option(
    "--engine",
    type=click.Choice(ENGINES),
    help=f"The WebGPU that runs the code: {DEFAULT_ENGINE} by default. Or set {ENGINE_VARIABLE}.",
)
input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="NAME=FILE",
    help="A .npy file for an input, or a .npz file alone for all that it holds. Repeatable.",
)
weights_option = click.option(
    "--weights", type=PATH, help="A model's checkpoint: a .safetensors file, or a folder of them."
)
unfused_option = click.option("--unfused", is_flag=True, help="One kernel for each op.")


def budget_option(default: float, purpose: str) -> Decorator:
    def refuse_nan(_: click.Context, __: click.Parameter, seconds: float) -> float:
        if math.isnan(seconds):
            raise click.BadParameter("is not a number")
        return seconds

    return click.option(
        "--budget",
        type=click.FloatRange(0, _LONGEST_BUDGET),
        callback=refuse_nan,
        default=default,
        show_default=True,
        metavar="SECONDS",
        help=purpose,
    )


def assignments(flag: str, read: Callable[[str], object], kind: str, purpose: str) -> Decorator:
    """A repeatable `--flag NAME=VALUE`. The command takes them as a mapping, named `flags`."""

    def parse(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, object]:
        values = {}
        for text in texts:
            name, equals, value = text.rpartition("=")
            try:
                values[name.strip()] = read(value if equals else "")
            except ValueError:
                raise click.BadParameter(f"expected NAME={kind}, not '{text}'") from None
        return values

    help = f"{purpose} Repeatable."
    return click.option(
        f"--{flag}", f"{flag}s", multiple=True, callback=parse, metavar=f"NAME={kind}", help=help
    )


def print_json(document: object) -> None:
    click.echo(as_json_text(document), nl=False)


@dataclass(frozen=True)
class Machine:
    """What to generate code for, and where to run it."""

    target_name: str
    features: tuple[str | SubgroupMatrix, ...]
    adapter: str | None
    engine: str | None
    cache_dir: Path | None
    tuning: Path | None
    no_tuning: bool

    def __post_init__(self) -> None:
        if self.engine:
            choose_engine(self.engine)  # One that is missing is an error even if nothing is run.
        if self.tuning and self.no_tuning:
            raise InputError("--tuning and --no-tuning contradict each other")
        if self.tuning and self.target_name == WEB.name:
            raise InputError("--target web is the same on every machine, so it takes no --tuning")
        if self.features and self.target_name != WEB.name:
            raise InputError(
                "--feature needs --target web", hint="native code uses all that the adapter has"
            )

    @property
    def tuning_path(self) -> Path:
        return user_path(self.tuning) if self.tuning else tuning_file(self.cache_dir)

    def device(self) -> Device:
        from wgslfuse.runtime.device import open_device

        return open_device(self.adapter, self.cache_dir, self.engine)

    def target(self) -> Target:
        if self.target_name == WEB.name:
            return web_target(self.features)
        from wgslfuse.runtime.adapters import choose_adapter

        adapter = choose_adapter(self.adapter, self.cache_dir, self.engine)
        if self.no_tuning:
            return adapter.target
        target = adapter.tuned_target(find_tuning(self.tuning, self.cache_dir))
        if self.tuning and not (target.tuning and target.tuning.winners):
            warnings.warn(f"{self.tuning} holds no winner for {adapter}", stacklevel=2)
        return target


@dataclass(frozen=True)
class Selection:
    """Which cases to work on."""

    paths: tuple[Path, ...]
    dtypes: tuple[str, ...]
    sizes: tuple[str, ...]
    keyword: str | None
    weights: Path | None = None

    @functools.cached_property
    def specs(self) -> list[Spec]:
        from wgslfuse.frontend.yaml.discovery import load_specs

        return with_checkpoint(load_specs(self.paths), self.weights)

    @property
    def files(self) -> list[Path]:
        return [file for spec in self.specs for file in files_of(spec)]

    def admits(self, case: Case) -> bool:
        has_size = not self.sizes or bool({case.size, ALL_SIZES} & set(self.sizes))
        has_dtype = not self.dtypes or case.dtype in map(DType.parse_case, self.dtypes)
        return has_size and has_dtype and (self.keyword or "") in str(case)

    def defines(self, case: Case) -> bool:
        return any(
            spec.name == case.spec and case.size in spec.sizes and case.dtype in spec.dtypes
            for spec in self.specs
        )

    def cases(self) -> list[tuple[Spec, Case]]:
        for dtype in self.dtypes:
            DType.parse_case(dtype)
        labels = dict.fromkeys([*(size for spec in self.specs for size in spec.sizes), ALL_SIZES])
        for size in self.sizes:
            if size not in labels:
                raise InputError(f"no spec has the size '{size}'", hint=suggest(size, labels))
        every = [
            (s, s.case(size, t)) for s in self.specs for size in self._sizes(s) for t in s.dtypes
        ]
        if matching := [pair for pair in every if self.admits(pair[1])]:
            return matching
        cases = [pair for pair in every if replace(self, keyword=None).admits(pair[1])]
        raise InputError(
            "no case matches these options",
            hint=f"-k looks in names such as {cases[0][1]}"
            if cases
            else "check --dtype and --size",
        )

    def _sizes(self, spec: Spec) -> list[str]:
        """A checkpoint does not fit a test size, so that is left out unless it is named."""
        if not spec.checkpoint:
            return list(spec.sizes)
        return [*(size for size in self.sizes if spec.is_test_size(size)), *spec.real_sizes]


def files_of(spec: Spec) -> list[Path]:
    """Its own, its checkpoint's, its hand-written shaders', and those that they include."""
    from wgslfuse.compiler.wgsl.preprocessor import with_includes

    shaders = (file for shader in spec.shaders for file in shader.files)
    files = [
        Path(spec.origin.file),
        *(file for shader in shaders for file in with_includes(shader)),
    ]
    if spec.checkpoint:
        from wgslfuse.frontend.checkpoints import checkpoint_files

        files += checkpoint_files(spec.checkpoint)
    return files


def cases_to_run(selection: Selection, machine: Machine) -> list[tuple[Spec, Case]]:
    """A software adapter is slow, so it takes each spec's first size unless told otherwise."""
    say_what_is_seeded(cases := selection.cases())
    if selection.sizes or not machine.device().adapter.is_software:
        return cases
    first_size = {case.spec: case.size for _, case in reversed(cases)}
    kept = [(spec, case) for spec, case in cases if case.size == first_size[case.spec]]
    if len(kept) < len(cases):
        click.echo(
            "Software adapter: taking each spec's first size. --size all takes every one.", err=True
        )
    return kept


def bundle_options(name: str, bundle: type[Any], *decorators: Decorator) -> Decorator:
    """Adds the options, and passes them to the command as one `bundle` called `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**options: Any) -> None:
            values = {field.name: options.pop(field.name) for field in fields(bundle)}
            command(**{name: bundle(**values)}, **options)

        decorated: Command = bundled
        for add_option in reversed(decorators):
            decorated = add_option(decorated)
        return decorated

    return decorate


machine_options = bundle_options(
    "machine",
    Machine,
    click.option(
        "--target",
        "target_name",
        type=click.Choice(["native", WEB.name]),
        default="native",
        help="Code for this adapter (the default), or for any WebGPU device.",
    ),
    click.option(
        "--feature",
        "features",
        type=FeatureType(),
        multiple=True,
        help="With --target web, a feature that the code may require. Repeatable.",
    ),
    adapter_option,
    engine_option,
    cache_dir_option,
    click.option(
        "--tuning",
        type=click.Path(dir_okay=False, path_type=Path),
        help="The file of tuned settings. By default, one in the cache folder.",
    ),
    click.option("--no-tuning", is_flag=True, help="Use default settings, and no tuned ones."),
)
selection_options = bundle_options(
    "selection",
    Selection,
    click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH),
    click.option("--dtype", "dtypes", multiple=True, metavar="f32|f16", help="Repeatable."),
    click.option("--size", "sizes", multiple=True, metavar="LABEL|all", help="Repeatable."),
    click.option("-k", "keyword", help="Only cases with this in their name, spec/size/dtype."),
    weights_option,
)
