"""`schema`."""

import click

from wgslfuse.cli.options import print_json


@click.command()
@click.argument("kind", type=click.Choice(["spec", "manifest", "results"]), default="spec")
@click.option("--json", is_flag=True, expose_value=False, help="It is JSON either way.")
def schema(kind: str) -> None:
    """Print the JSON Schema of a spec (the default), a manifest or results."""
    from wgslfuse.schema.manifest import manifest_schema
    from wgslfuse.schema.results import results_schema
    from wgslfuse.schema.spec import spec_schema

    schemas = {"spec": spec_schema, "manifest": manifest_schema, "results": results_schema}
    print_json(schemas[kind]())
