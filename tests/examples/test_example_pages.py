"""The example pages, built by their command and used in Chromium, with the real weights."""

import re

import numpy as np
import pytest

import wgslfuse
from tests.helpers.chromium import open_page
from tests.helpers.harness import ROOT, fresh_process
from tests.helpers.models import MINILM, MODELS, SMOLLM2, download

pytestmark = [pytest.mark.slow, pytest.mark.browser, pytest.mark.torch]

TEXTS = [
    "Hello, world!  It's 12:45 — isn't it?\n\n\tWe'll see... ",
    "Ünïcödé café, 東京タワー, Ελληνικός, 🙂👍🏽 and a\u00a0nbsp\u200b",
    "<b>unaffable</b> x" + "y" * 120,
    "",
]
SUBMIT = """
    const status = document.getElementById("status");
    const settled = async () => {
      do await new Promise((resolve) => setTimeout(resolve, 50));
      while (!status.textContent || status.textContent.endsWith("…"));
      return status.textContent;
    };
    const loading = await settled();
    if (loading !== "Ready.") throw new Error(loading);
    for (const [id, value] of Object.entries(fields)) document.getElementById(id).value = value;
    document.getElementById("go").click();
    return [await settled(), document.getElementById(result).innerText];
"""
ENCODE = """
    const [Tokenizer] = Object.values(await import(module));
    const tokenizer = new Tokenizer(await (await fetch("tokenizer.json")).json());
    return texts.map((text) => tokenizer.encode(text, 256));
"""


def build(page, model, folder):
    """With the first layer alone, which SwiftShader can bear. Gives that spec."""
    spec = folder / f"{model}.yaml"
    text = (MODELS / spec.name).read_text("utf-8")
    spec.write_text(re.sub(r"(?m)^(dims: .*layers: )\d+", r"\g<1>1", text), "utf-8")
    done = fresh_process(ROOT / "examples/pages/build.py", page, "--spec", spec, cwd=folder)
    assert done.returncode == 0, done.stderr
    return spec


def tokenizer_in(folder):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer


def test_similarity(tmp_path):
    checkpoint = download(MINILM, "tokenizer.json")
    spec, tokenizer = build("similarity", "minilm", tmp_path), tokenizer_in(checkpoint)
    query, others = "How do I bake bread?", ["The <b>train</b> is late.", "Baking a loaf"]
    with open_page(tmp_path) as page:
        page.open("site/similarity/index.html")
        fields = {"query": query, "others": "\n\n".join(others)}
        status, table = page.run(SUBMIT, fields=fields, result="scores")
        encoded = page.run(ENCODE, module="./wordpiece.js", texts=TEXTS)
    assert encoded == [tokenizer.encode(text).ids for text in TEXTS]

    model = wgslfuse.Model(spec, checkpoint, "f32")
    ids = [np.array([tokenizer.encode(text).ids]) for text in (query, *others)]
    first, *rest = (model({"ids": row, "live": row > 0})["embedding"][0] for row in ids)
    assert status.startswith("3 sentences in")
    scores, texts = zip(*(line.split("\t") for line in table.strip().splitlines()), strict=True)
    assert list(texts) == others[::-1]
    assert list(map(float, scores)) == pytest.approx([first @ it for it in rest[::-1]], abs=3e-3)


def test_generate(tmp_path):
    checkpoint = download(SMOLLM2, "tokenizer.json")
    spec, tokenizer = build("generate", "smollm2", tmp_path), tokenizer_in(checkpoint)
    with open_page(tmp_path) as page:
        page.open("site/generate/index.html")
        status, answer = page.run(SUBMIT, fields={"prompt": "Why?", "count": 3}, result="answer")
        encoded = page.run(ENCODE, module="./byte_pairs.js", texts=TEXTS)
    assert encoded == [tokenizer.encode(text).ids for text in TEXTS]

    model = wgslfuse.Model(spec, checkpoint, "f16")
    ids = tokenizer.encode("<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\n").ids
    past = 0
    for _ in range(3):
        token = int(model({"ids": ids[past:]}, dims={"past": past})["next"])
        past, ids = len(ids), [*ids, token]
    assert status.startswith("3 tokens")
    assert answer == tokenizer.decode(ids[-3:], skip_special_tokens=False)
