"""`schema`."""

import click

from wgslfuse.cli.options import print_json


@click.command()
@click.argument(
    "kind", type=click.Choice(["spec", "manifest", "results", "tuning"]), default="spec"
)
@click.option("--json", is_flag=True, expose_value=False, help="It is JSON either way.")
def schema(kind: str) -> None:
    """Print the JSON Schema of a spec (the default), a manifest, results or a tuning file."""
    from wgslfuse.bench.results.model import Document
    from wgslfuse.frontend.yaml.schema import spec_schema
    from wgslfuse.plan.manifest import Manifest
    from wgslfuse.plan.tuning import TuningFile, Winner
    from wgslfuse.support.models import json_schema

    models = {"manifest": Manifest, "results": Document, "tuning": TuningFile[dict[str, Winner]]}
    print_json(spec_schema() if kind == "spec" else json_schema(models[kind], f"wgslfuse {kind}"))
