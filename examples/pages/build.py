"""Builds an example page into a folder that any static server can serve.

It needs `pip install huggingface_hub`, to download the model.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import click
from huggingface_hub import hf_hub_download

HERE = Path(__file__).parent
PAGES = {
    "similarity": ("sentence-transformers/all-MiniLM-L6-v2", "minilm.yaml"),
    "generate": ("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2.yaml"),
}
FEATURES = ["--feature", "shader-f16", "--feature", "subgroups"]


def build(spec: Path, out: Path, *options: str) -> list[dict[str, str]]:
    """Gives the cases that were built."""
    command = [sys.executable, "-m", "wgslfuse", "build", str(spec), "--out", str(out), *options]
    command += ["--target", "web", "--dtype", "f16", "--no-compile", "--quiet", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return list(json.loads(done.stdout)["cases"])


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(list(PAGES)))
@click.option("--out", type=click.Path(path_type=Path), help="By default, site/NAME.")
@click.option("--spec", type=click.Path(path_type=Path), help="A variant, such as smollm2_q4.yaml.")
def main(name: str, out: Path | None, spec: Path | None) -> None:
    repository, usual_spec = PAGES[name]
    out, spec = out or Path("site", name), spec or HERE.parent / "models" / usual_spec
    plain = build(
        spec, out / "plain", "--weights", hf_hub_download(repository, "model.safetensors")
    )
    # Weights are stored alike whatever the features, so one file serves both builds.
    fast = build(spec, out / "fast", *FEATURES, *(f"--size={case['size']}" for case in plain))
    folders = [Path(case["folder"]).relative_to(out).as_posix() for case in (*plain, *fast)]
    weights = Path(plain[0]["weights"]).relative_to(out).as_posix()
    (out / "builds.json").write_text(json.dumps({"folders": folders, "weights": weights}))

    shutil.copyfile(hf_hub_download(repository, "tokenizer.json"), out / "tokenizer.json")
    for folder in ("common", name):
        shutil.copytree(HERE / folder, out, dirs_exist_ok=True)
    click.echo(f"Built {out}. Serve it with: python -m http.server --directory {out}")


if __name__ == "__main__":
    main()
