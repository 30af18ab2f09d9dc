"""The ES module that runs web builds, and its TypeScript declarations."""

from pathlib import Path

from wgslfuse.builder.folder import differing_files
from wgslfuse.support.files import locked, write_text

_SOURCES = Path(__file__).with_name("web")
MODULE_FILES = ("wgslfuse.js", "wgslfuse.d.ts")


def stale_module_files(folder: Path) -> list[str]:
    return differing_files(folder, {name: _source(name) for name in MODULE_FILES})


def write_module(folder: Path) -> None:
    for name in MODULE_FILES:
        with locked(folder / name):
            if differing_files(folder, {name: _source(name)}):
                write_text(folder / name, _source(name))


def _source(name: str) -> str:
    return (_SOURCES / name).read_text("utf-8")
