"""What users may rely on, as one fact to a line. Run it to print the importable wgslfuse's."""

import dataclasses
import inspect

import click

import wgslfuse
from wgslfuse.cli import main


def facts():
    yield from _of_command("wgslfuse", main)
    for name in wgslfuse.__all__:
        yield f"{name} is public"
        value = getattr(wgslfuse, name)
        if inspect.isclass(value):
            yield from _of_class(name, value)
        elif inspect.isfunction(value):
            yield from _of_function(name, value)


def _of_command(name, command):
    yield f"{name} requires {sum(param.required for param in command.params)} of its parameters"
    for param in command.params:
        is_option = isinstance(param, click.Option)
        for flag in (*param.opts, *param.secondary_opts) if is_option else ["ARGUMENT"]:
            yield from (f"{name} {flag} {fact}" for fact in _of_param(param.to_info_dict()))
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _of_command(f"{name} {word}", subcommand)


def _of_param(info):
    if info.get("is_flag"):
        yield "is a flag"
        return
    yield "takes values" if info["multiple"] or info["nargs"] == -1 else "takes a value"
    yield from (f"takes {choice}" for choice in info["type"].get("choices", ()))
    if info["default"] is not None:
        yield f"defaults to {info['default']}"


def _of_class(name, kind):
    yield from (f"{name} derives from {base.__name__}" for base in kind.__mro__[1:-1])
    if dataclasses.is_dataclass(kind):
        yield from (f"{name} has {field.name}" for field in dataclasses.fields(kind) if field.repr)
    elif inspect.isfunction(kind.__init__):
        yield from _of_function(name, kind.__init__)
    for member, value in inspect.getmembers(kind, inspect.isfunction):
        if not member.startswith("_"):
            yield from _of_function(f"{name}.{member}", value)


def _of_function(name, function):
    params = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    yield f"{name}() requires {[param.name for param in params if param.default is param.empty]}"
    for position, param in enumerate(params):
        if param.kind is not param.POSITIONAL_ONLY:
            yield f"{name}() takes {param.name} by name"
        if param.kind is not param.KEYWORD_ONLY:
            yield f"{name}() takes {param.name} at position {position}"
        if param.default is not param.empty:
            yield f"{name}() defaults {param.name} to {param.default!r}"


if __name__ == "__main__":
    print("\n".join(facts()))
