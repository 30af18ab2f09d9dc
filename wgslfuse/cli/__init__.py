"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import errno
import io
import sys
import warnings
from typing import Any

import click

from wgslfuse.cli.bench import bench
from wgslfuse.cli.build import build, explain
from wgslfuse.cli.check import check
from wgslfuse.cli.import_onnx import import_onnx
from wgslfuse.cli.init import init
from wgslfuse.cli.lookups import cache, devices, ops
from wgslfuse.cli.report import report
from wgslfuse.cli.run import run
from wgslfuse.cli.schema import schema
from wgslfuse.cli.tune import tune
from wgslfuse.support.errors import InputError, WgslfuseError
from wgslfuse.support.version import __version__

__all__ = ["main"]


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    click.echo(f"warning: {message}", err=True)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows cannot take every name.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings(action="default", category=UserWarning):
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except WgslfuseError as error:
            click.echo(str(error) if error.location else f"error: {error}", err=True)
            ctx.exit(error.exit_code)
        except UnicodeEncodeError as error:
            fault = f"this system's {error.encoding} cannot spell the path '{error.object}'"
            click.echo(f"error: {fault}; set PYTHONUTF8=1", err=True)
            ctx.exit(InputError.exit_code)
        except MemoryError as error:
            click.echo(f"error: this machine ran out of memory. {error}".strip(), err=True)
            ctx.exit(WgslfuseError.exit_code)
        except OSError as error:
            if error.errno == errno.EPIPE:  # click handles a closed pipe.
                raise
            place = f"{error.filename}: " if error.filename else ""
            click.echo(f"error: {place}{error.strerror or error}", err=True)
            ctx.exit(InputError.exit_code)


@click.group(
    "wgslfuse",
    cls=_Commands,
    commands=[
        *(init, import_onnx, build, check, bench, report, tune, run, explain),
        *(cache, devices, ops, schema),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="wgslfuse")
def main() -> None:
    """Fuse tensor op chains into WGSL compute kernels, then check and time them.

    PATH is a YAML spec or a folder of them. With none, commands take specs/ if it exists, and
    otherwise the examples that come with wgslfuse.
    """
