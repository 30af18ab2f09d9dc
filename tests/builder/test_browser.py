"""Web builds, run through the ES module in real Chromium.

They are subtests, so that each tier starts one browser.
"""

import base64
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import wgslfuse
from tests.compiler.wgsl.test_lookups import IMAGE_INPUTS, IMAGE_STEPS
from tests.graph.test_elementwise import CALLS
from tests.helpers.chromium import open_page
from tests.helpers.handwritten import HEADED, HEADED_BINDINGS, changed, write_norm, write_spec
from tests.helpers.harness import SPECS, first_case, graph_of
from tests.helpers.known_answers import arrays_of, assert_is_the_answer, cases_in, document_of
from tests.helpers.models import SUMMER, Summer, rows, write_summer
from tests.project.docs.test_shipping import PAGE, build_the_example, example
from wgslfuse.bench.check.checking import reference_for
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.plan.arrays import to_storage
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.target import SUBGROUPS, WEB
from wgslfuse.symbolic.shapes import nominal_shape

pytestmark = pytest.mark.browser

SUITE = [wgslfuse.load(path) for path in sorted(SPECS.glob("*.yaml"))]
SAMPLE = [spec for spec in SUITE if spec.name == "adamw"]
ARRAY_TYPES = {"bool": "Uint8Array"} | {
    name.lower(): f"{name}Array" for name in ("Float32", "Float16", "Int32", "Uint8", "Int8")
}
CHECKS, SLOW_CHECKS = [], []


def check(function):
    CHECKS.append(function)
    return function


def slow_check(function):
    SLOW_CHECKS.append(function)
    return function


@pytest.mark.parametrize(
    ("specs", "checks"),
    [(SAMPLE, CHECKS), pytest.param(SUITE, SLOW_CHECKS, marks=pytest.mark.slow)],
    ids=["quick", "slow"],
)
def test_in_chromium(cli, tmp_path, subtests, specs, checks):
    assert any(spec.dynamic for spec in SUITE) and any(spec.params for spec in specs)
    cli("build", *(spec.origin.file for spec in specs), "--target", "web", "--no-compile")
    shutil.copy(Path(__file__).with_name("browser_helpers.js"), "helpers.js")
    Path("blank.html").write_text("<!doctype html>")
    with open_page(tmp_path) as page:
        site = Site(page, cli)
        site.reset()
        for spec in specs:
            for dtype in spec.dtypes:
                with subtests.test(str(case := first_case(spec, dtype))):
                    site.check_case(spec, case)
        for function in checks:
            with subtests.test(function.__name__):
                site.reset()
                function(site)
                assert site.run("return [alive.size, uncaptured]") == [0, []]


class Site:
    def __init__(self, page, cli):
        self.open, self.run, self.cli = page.open, page.run, cli

    def reset(self):
        """A new page, with the module, the helpers, and a `device` with default limits."""
        self.open("blank.html")
        self.run("await import('./helpers.js')")

    def build(self, text, *options, dtype="f32"):
        """The folder of the spec's first size."""
        Path("s.yaml").write_text(text, "utf-8")
        self.cli("build", "s.yaml", "--target", "web", "--no-compile", *options)
        return folder_of(first_case(wgslfuse.load("s.yaml"), dtype))

    def check_case(self, spec, case):
        """Holds one build to the reference, at its own size and at others that it serves."""
        self.run("self.kernel = await load(url, { device })", url=folder_of(case))
        self.check_kernel(spec, case)
        for extent in (1, 7, 64, 1031) if spec.dynamic else ():
            dims = {name: min(extent, largest) for name, largest in spec.dynamic.items()}
            if "past" in dims:
                dims["past"] = min(extent - 1, case.dims["limit"] - dims["t"])
            self.check_kernel(spec, replace(case, dims={**case.dims, **dims}), values=dims)
        self.run("kernel.destroy()")

    def check_kernel(self, spec, case, target=WEB, values=None):
        graph = spec.graph(case)
        inputs = generate_inputs(graph)
        outputs = self.outputs(graph, inputs, values)
        reference = reference_for(compile_graph(graph, case, target), inputs, spec.tolerance)
        assert not [str(d) for d in reference.compare(outputs) if d.is_wrong]

    def outputs(self, graph, inputs, values=None):
        """Of the page's `kernel`."""
        for number, array in enumerate(inputs.values()):
            array.tofile(f"{number}.bin")
        found = self.run(
            """
            const inputs = {}, found = {};
            for (const [number, [name, type]] of types.entries()) {
              inputs[name] = await fetchArray(`${number}.bin`, type);
            }
            for (const name of state) {
              kernel.writeState(name, inputs[name]);
              delete inputs[name];
            }
            for (const [name, array] of Object.entries(await kernel.run(inputs, values))) {
              found[name] = await base64(array);
            }
            for (const name of state) found[name] = await base64(await kernel.readState(name));
            return found;
            """,
            types=[(name, ARRAY_TYPES[array.dtype.name]) for name, array in inputs.items()],
            values=values or {},
            state=[item.name for item in graph.inputs if item.role == "state"],
        )
        return {
            o.name: decode(found[o.name], o.dtype.numpy).reshape(nominal_shape(o.node.shape))
            for o in graph.results
        }

    def refusals(self, setup, expected, **arguments):
        """Each script among the keys of `expected` must throw what its value says."""
        attempts = ", ".join(f"await refusal(() => {script})" for script in expected)
        found = self.run(f"{setup}; return [{attempts}]", **arguments)
        for (script, cause), message in zip(expected.items(), found, strict=True):
            assert cause in message, script


def folder_of(case):
    return f"kernels/web/{case.spec}/{case.size}-{case.dtype}"


def decode(text, dtype):
    return np.frombuffer(base64.b64decode(text), dtype)


def edit_manifest(folder, **changes):
    path = Path(folder, "manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | changes))


@slow_check
def every_large_shader_compiles(site):
    """Chromium compiles them all. SwiftShader takes seconds for a tile, so it gets only f16."""
    files = [path.as_posix() for path in Path("kernels/web").glob("*/large-*/*.wgsl")]
    folders = [folder_of(spec.case("large", DType.F16)) for spec in SUITE]
    assert len(files) >= 2 * len(SUITE)
    failures = site.run(
        """
        const failures = [], device = await requestDevice(folders);
        for (const file of files) {
          const module = device.createShaderModule({ code: await (await fetch(file)).text() });
          const { messages } = await module.getCompilationInfo();
          failures.push(...messages.map((m) => `${file}:${m.lineNum}: ${m.message}`));
        }
        const loads = await Promise.allSettled(folders.map((url) => load(url, { device })));
        device.destroy();
        return [...failures, ...loads.flatMap(({ reason }) => reason?.message ?? [])];
        """,
        files=files,
        folders=folders,
    )
    assert failures == []


@slow_check
def attention_and_the_other_types_give_the_known_answers(site):
    for case in (*cases_in("attention_cases.yaml"), *cases_in("type_cases.yaml")):
        for dtype, rtol in (("f32", 1e-4), ("f16", 2e-3)):
            url = site.build(json.dumps(document_of(case)), dtype=dtype)
            graph = graph_of(wgslfuse.load("s.yaml"), dtype)
            site.run("self.kernel = await load(url, { device })", url=url)
            inputs = generate_inputs(graph, given=arrays_of(case))
            assert_is_the_answer(case, site.outputs(graph, inputs)["out"], rtol)


@slow_check
def look_ups_scans_and_searches_match_the_reference(site):
    steps = [*IMAGE_STEPS[::3], "cumsum(x, 1)", "argmin(x, 2)", "topk(i % 5 << 2, 3)[1]", "x % 0.3"]
    for step in steps:
        document = {"inputs": IMAGE_INPUTS, "ops": [step], "sizes": {"n": 2, "h": 7, "w": 13}}
        url = site.build(json.dumps(document), dtype="f16")
        site.run("self.kernel = await load(url, { device })", url=url)
        site.check_kernel(spec := wgslfuse.load("s.yaml"), first_case(spec, "f16"))


@slow_check
def every_dtype_goes_in_and_comes_out_as_it_does_in_python(site):
    floats = np.random.default_rng(0).normal(0, 50, (3, 64)).astype(np.float32)
    floats[1, :32], floats[2] = 0, floats[2] * 1e-6
    for dtype in DType:
        x = to_storage(floats, dtype)[:, :63] if dtype.is_integer else floats
        stored = "f32" if dtype.is_quantized else dtype
        inputs = {"x": {"shape": x.shape, "dtype": dtype}}
        url = site.build(json.dumps({"inputs": inputs, "ops": ["y = x"], "outputs": {"y": stored}}))
        site.run("self.kernel = await load(url, { device })", url=url)
        spec = wgslfuse.load("s.yaml")
        found = site.outputs(graph_of(spec), {"x": x})["y"]
        np.testing.assert_array_equal(found, wgslfuse.run(spec, {"x": x})["y"], str(dtype))


LOG = """
    inputs: {ids: {shape: [t], dtype: i32}, flags: {shape: [1], dtype: u4}}
    state: {log: {shape: [limit], dtype: i32}}
    dims: {limit: 4}
    dynamic: {t: [1, 3], past: [0, limit - 1]}
    sizes: {t: 1, past: 0}
    ops: ["log[past:past + t] = ids", sum(log) + flags]
"""


@check
def state_lasts_until_it_is_reset(site):
    setup = """
        self.kernel = await load(url, { device });
        self.step = async (ids, past, flags = Uint8Array.of(0)) =>
          (await kernel.run({ ids, flags }, { t: ids.length, past })).out[0];
    """
    refused = {
        "step(Int32Array.of(1, 1), 3)": "past + t <= limit must hold, and here it is 5 <= 4",
        "step(BigInt64Array.of(1n, 2n ** 31n), 0)": "'ids' has 2147483648 at 1",
        "step(Int32Array.of(1), 0, Uint8Array.of(16))": "'flags' has 16 at 0, and holds 0 to 15",
        "step(floats(1), 0)": "'ids' must be a typed array of integers",
        "kernel.readState('lug')": "unknown state 'lug': there is log",
    }
    site.refusals(setup, refused, url=site.build(LOG))
    found = site.run(
        """
        const found = [await step(Int32Array.of(5), 0), await step(BigInt64Array.of(6n, 7n), 1)];
        found.push([...(await kernel.readState("log"))]);
        kernel.reset();
        found.push(await step(Uint8Array.of(9), 3));
        const [ids, flags, out, log] = [0, 0, 0, 0].map(() => upload([]));
        const call = kernel.bind({ ids, flags, out, log }, { past: 3 });
        const encoder = device.createCommandEncoder();
        call.encode(encoder);
        device.queue.submit([encoder.finish()]);
        found.push([...(await kernel.readState("log"))]);
        kernel.destroy();
        return found;
        """
    )
    assert found == [5, 18, [5, 6, 7, 0], 9, [0, 0, 0, 9]]


def build_summer(site, *options, dtype="f32", text=SUMMER):
    """The folders of its real sizes."""
    write_summer().write_text(text)
    options = "--target", "web", "--no-compile", "--dtype", dtype, "--json", *options
    built = site.cli("build", "summer.yaml", "--weights", "w.safetensors", *options)
    return [Path(case["folder"]).as_posix() for case in json.loads(built.stdout)["cases"]]


@check
def a_model_s_sizes_share_weights_and_state(site):
    calls = [(rows(count, past), past) for count, past in ((2, 0), (1, 2), (5, 3), (1, 3))]
    progress, found, refused, uploaded, seen, first_again = site.run(
        """
        const progress = [], found = [], sizes = [];
        const model = await load(urls, { device, onProgress: (it) => progress.push(it) });
        const call = async ([x, past]) =>
          [...(await model.run({ x: floats(...x) }, { t: x.length / 8, past })).y];
        for (const it of calls) found.push(await call(it));
        const refused = await refusal(() => call([calls[0][0], 7]));
        const { writeBuffer } = device.queue;
        device.queue.writeBuffer = (buffer, ...rest) =>
          (sizes.push(buffer.label), writeBuffer.call(device.queue, buffer, ...rest));
        await call(calls.at(-1));
        const uploaded = [...sizes], seen = [...(await model.readState("seen.1"))];
        model.reset();
        const again = await call([calls[0][0], 4]);
        model.destroy();
        return [progress, found, refused, uploaded, seen, again];
        """,
        urls=build_summer(site),
        calls=[(x.ravel().tolist(), past) for x, past in calls],
    )
    twin = Summer()
    for outputs, call in zip(found, calls, strict=True):
        assert outputs == pytest.approx(twin(*call).ravel(), abs=1e-4)
    assert seen == pytest.approx(twin.seen[1].ravel(), abs=1e-4)
    assert first_again == pytest.approx(Summer()(calls[0][0], 4).ravel(), abs=1e-4)
    assert "past + t <= limit must hold" in refused
    assert len(uploaded) == 2 and "x" in uploaded  # The other holds the dims.
    assert progress == [{"loaded": loaded, "total": 1024} for loaded in (0, 512, 1024)]


@slow_check
def a_model_s_calls_may_overlap_and_each_takes_its_size(site):
    calls = [(rows(count, past), past) for count, past in ((1, 0), (4, 1), (1, 5), (8, 0))]
    found, files = site.run(
        """
        const model = await load(urls, { device }), used = [];
        const { setPipeline } = GPUComputePassEncoder.prototype, pipelines = new Map();
        const runs = calls.map(([x, past]) => {
          const own = new Set();
          used.push(own);
          GPUComputePassEncoder.prototype.setPipeline = function (pipeline) {
            own.add(pipelines.get(pipeline) ?? pipelines.set(pipeline, pipelines.size).size - 1);
            setPipeline.call(this, pipeline);
          };
          return model.run({ x: floats(...x) }, { t: x.length / 8, past });
        });
        const found = (await Promise.all(runs)).map(({ y }) => [...y]);
        model.destroy();
        return [found, used.map((own) => [...own])];
        """,
        urls=build_summer(site),
        calls=[(x.ravel().tolist(), past) for x, past in calls],
    )
    twin = Summer()
    for outputs, call in zip(found, calls, strict=True):
        assert outputs == pytest.approx(twin(*call).ravel(), rel=1e-4, abs=1e-4)
    assert files[0] == files[2] != files[1] == files[3]


@slow_check
def the_best_build_that_the_device_can_run_is_taken(site):
    text = SUMMER.replace("x * gain", "softmax(concat([x, -x], 1) * gain)")
    urls = build_summer(site, dtype="f16", text=text)
    for feature in ("shader-f16", SUBGROUPS):
        urls += build_summer(site, "--out", feature, "--feature", feature, dtype="f16", text=text)
    chosen = site.run(
        """
        const chosen = [];
        for (const options of [{ device }, {}]) {
          const model = await load(urls, options);
          await model.run({ x: new Float32Array(8) }, { t: 1, past: 0 });
          chosen.push(model.manifests.map((it) => [it.size, ...it.required_features]));
          model.destroy();
        }
        return chosen;
        """,
        urls=urls,
    )
    assert chosen == [[["step"], ["run"]], [["step", SUBGROUPS], ["run", SUBGROUPS]]]


@slow_check
def weights_that_do_not_fit_are_refused(site):
    Path("wide.yaml").write_text(SUMMER.replace("d: 8", "d: 16") + "name: summer")
    site.cli("build", "wide.yaml", "--target", "web", "--no-compile", "--out", "wide")
    urls = build_summer(site)
    whole = Path("kernels/web/summer/weights-f32.safetensors").read_bytes()
    Path("cut").write_bytes(whole[:-100])
    Path("moved").write_bytes(whole)
    Path("page").write_text("<!doctype html><title>Not found</title>")
    site.refusals(
        "const from = (weights) => load(urls, { device, weights })",
        {
            "from('moved').then((model) => model.destroy())": "not refused",
            "from('cut')": "cut is cut short",
            "from('page')": "page is not a safetensors file",
            "from('w.safetensors')": "w.safetensors was not built for summer/step/f32",
            "from('absent')": "HTTP 404. `wgslfuse build --weights` writes it",
            "load([urls[0], 'wide/web/summer/run-f32'])": "cannot share weights and state",
            "load('wide/web/summer/tiny-f32')": "is at a test size",
            "load([])": "at least one build",
        },
        urls=urls,
    )


@slow_check
def every_elementwise_op_compiles(site):
    """Chromium's compiler refuses some code that wgpu's takes, such as an infinite constant."""
    calls = [call.values for call in CALLS]
    names = sorted({name for _, tensors in calls for name in tensors})
    steps = [f"{name} = x[{number}]" for number, name in enumerate(names[::-1]) if name != "x"]
    steps += ["x = x[0]", *(f"_ + {call}" for call, _ in calls)]
    steps += ["where(x > 0, -inf, clamp(_, -3.4028234663852886e38, inf))"]
    url = site.build(json.dumps({"inputs": {"x": [len(names), 8]}, "ops": steps}), dtype="f16")
    site.run("await load(url, { device })", url=url)


@slow_check
def subgroups_are_opted_into(site):
    text = "inputs: {x: [9, n]}\nsizes: {n: [16, 64, 1024]}\nops: [softmax]\ndtype: f32"
    url = site.build(text, "--feature", SUBGROUPS)
    site.refusals("", {"load(url, { device })": "needs the feature subgroups"}, url=url)
    spec, target = wgslfuse.load("s.yaml"), replace(WEB, features=frozenset([SUBGROUPS]))
    for size in spec.sizes:  # The short rows shuffle even in SwiftShader's subgroups of 4.
        case = spec.case(size, DType.F32)
        assert "subgroupShuffleXor" in Path(folder_of(case), "softmax.wgsl").read_text()
        site.run("self.kernel = await load(url)", url=folder_of(case))
        site.check_kernel(spec, case, target)


SCALED = """
    inputs: {x: [n]}
    sizes: {n: [4, 1000000000]}
    dynamic: [n]
    params: {__proto__: 2, floor: -inf}
    ops: ["maximum(x * __proto__ + n, floor)"]
"""


@check
def every_call_has_its_own_values(site):
    ran, encoded = site.run(
        """
        const kernel = await load(url, { device });
        const calls = [{}, { n: 3, ["__proto__"]: 10 }, { n: 1, floor: 50 }];
        const runs = calls.map((c) => kernel.run({ x: floats(-9, 2, 3, 4).slice(0, c.n) }, c));
        const ran = (await Promise.all(runs)).map(({ out }) => [...out]);

        const x = upload([-9, 2, 3, 4], 64), outs = calls.map(() => upload([]));
        const encoder = device.createCommandEncoder();
        calls.forEach((values, i) => kernel.bind({ x, out: outs[i] }, values).encode(encoder));
        device.queue.submit([encoder.finish()]);
        kernel.destroy();
        const encoded = await Promise.all(outs.map(download));
        return [ran, encoded.map((out, i) => out.slice(0, calls[i].n))];
        """,
        url=site.build(SCALED),
    )
    assert ran == encoded == [[-14, 8, 10, 12], [-87, 23, 33], [50]]


@check
def bad_values_and_sizes_that_do_not_fit_are_refused(site):
    in_range = "RangeError: 'n' must be a whole number from 1 to 1000000000, not"
    site.refusals(
        "const kernel = await load(url, { device }), x = floats(1); self.own = await load(url)",
        {
            "kernel.run({ x }, { n: 0 })": f"{in_range} 0",
            "kernel.run({ x }, { n: 1.5 })": f"{in_range} 1.5",
            "kernel.bind({}, { n: 1e9 + 1 })": f"{in_range} 1000000001",
            "kernel.run({ x }, { n: '1' })": "TypeError: 'n' must be a number",
            "kernel.run({ x }, { n: 1, floor: 1e39 })": "'floor' must be within the range of f32",
            "kernel.run({ x }, { n: 1, floor: NaN })": "'floor' must be within the range of f32",
            "kernel.run({ x }, { m: 1 })": "param 'm': there is n, __proto__, floor",
            "kernel.run({ x }, { n: 2 })": "'x' at [2] needs 2 values, and has 1",
            "kernel.bind({ x: upload([]), out: upload([]) }, { n: 5 })": "'x' needs 32 bytes",
            "kernel.tensors({ n: 4e7 })": "'x' at [40000000] needs maxStorageBufferBindingSize",
            "own.tensors({ n: 1e9 })": "'x' at [1000000000] needs maxStorageBufferBindingSize",
        },
        url=site.build(SCALED),
    )
    fitting = "const { shape, bytes } = own.tensors({ n: 4e7 + 1 }).out; return [shape, bytes]"
    assert site.run(fitting) == [[40_000_001], 160_000_016]


@check
def a_hand_written_shader_runs_even_with_an_unused_binding(site):
    source = changed("@compute", "@group(0) @binding(2) var<storage> idle: array<f32>;\n@compute")
    spec = {"inputs": {"x": ["n"], "idle": [1]}, "sizes": {"small": {"n": 3}}}
    site.build(write_spec(source, spec, bindings=["x", "out", "idle"]).read_text())
    script = """
        const kernel = await load("kernels/web/s/small-f32/shaders/mine", { device });
        return [...(await kernel.run({ x: floats(1, 2, 3), idle: floats(0) })).out];
    """
    assert site.run(script) == [2, 4, 6]


@check
def two_bind_groups_a_struct_and_two_dispatches(site):
    url = site.build(write_norm().read_text()) + "/shaders/mine"
    x = np.arange(45, dtype=np.float32).reshape(9, 5) / 10

    def norm(x, eps=0.5):
        return 3 * x / np.sqrt((x * x).sum(-1, keepdims=True) + eps)

    found = site.run(
        """
        self.kernel = await load(url, { device });
        const runs = [{}, { eps: 9 }].map((values) => kernel.run({ x: floats(...x) }, values));
        const [input, apart, shared] = [x, [], x].map((values) => upload(values, 192));
        const encoder = device.createCommandEncoder();
        for (const buffers of [{ x: input, out: apart }, { x: shared, out: shared }]) {
          const call = kernel.bind(buffers);
          call.encode(encoder);
          call.encode(encoder);
        }
        device.queue.submit([encoder.finish()]);
        const bound = await Promise.all([input, apart, shared].map(download));
        return [...(await Promise.all(runs)).map(({ out }) => [...out]), ...bound];
        """,
        url=url,
        x=x.ravel().tolist(),
    )
    expected = [norm(x), norm(x, 9), x, norm(x), norm(norm(x))]
    for values, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(values[:45], wanted.ravel(), rtol=1e-5)
    site.refusals(
        """
        const x = upload([], 512), out = upload([], 192);
        const bare = device.createBuffer({ size: 192, usage: GPUBufferUsage.STORAGE });
        const pass = device.createCommandEncoder().beginComputePass();
        """,
        {
            "kernel.bind({ x, out }).encode(pass)": "needs a GPUCommandEncoder",
            "kernel.bind({ x: bare, out })": "'x' must be a GPUBuffer with COPY_SRC usage",
            "kernel.bind({ x, out: bare })": "'out' must be a GPUBuffer with COPY_DST usage",
            "kernel.bind({ x, out: { buffer: x, offset: 256 } })": "cannot share a buffer",
            "(bare.destroy(), kernel.destroy(), kernel.tensors())": "was destroyed",
        },
    )


@check
def a_tensor_may_follow_the_members_of_a_struct(site):
    spec = write_spec(HEADED, {"sizes": {"small": {"n": 3}}}, bindings=HEADED_BINDINGS)
    script = """
        const kernel = await load(url, { device });
        return [kernel.tensors().x.offset, ...(await kernel.run({ x: floats(1, 2, 3) })).out];
    """
    assert site.run(script, url=site.build(spec.read_text()) + "/shaders/mine") == [8, 2, 4, 6]


@check
def shaders_are_fetched_with_the_url_s_query(site):
    fetched = site.run(
        """
        const fetched = [], real = fetch;
        self.fetch = (url) => (fetched.push(`${url}`.split("/").pop()), real(url));
        await load(`${url}?v=2&sig=a%2Bb#top`, { device });
        return fetched;
        """,
        url=site.build("inputs: {x: [4]}\nops: [relu]"),
    )
    assert [name.partition("#")[0] for name in fetched] == [
        "manifest.json?v=2&sig=a%2Bb",
        "relu.wgsl?v=2&sig=a%2Bb",
    ]


@check
def a_device_below_the_default_limits_is_refused_by_name(site):
    """As in compatibility mode, which this browser's adapter is not in."""
    url = site.build("inputs: {x: [4, 16384]}\nops: [softmax]")
    lowered = {
        "maxComputeInvocationsPerWorkgroup": 128,
        "maxComputeWorkgroupSizeX": 128,
        "maxComputeWorkgroupStorageSize": 0,
        "maxStorageBuffersPerShaderStage": 1,
        "maxBufferSize": 1024,
    }
    site.refusals(
        "const on = (limits) => load(url, { device: { features: new Set(), limits } })",
        {f"on({{ {limit}: {value} }})": f"needs {limit} of" for limit, value in lowered.items()},
        url=url,
    )


@check
def a_shader_that_dispatches_share_is_fetched_and_compiled_once(site):
    url = site.build(f"inputs: {{x: [4]}}\nops: [{'add: 1, neg, ' * 3}square]", "--unfused")
    fetched, compiled, out = site.run(
        """
        const fetched = [], real = { fetch, create: device.createComputePipelineAsync };
        let compiled = 0;
        self.fetch = (url) => (fetched.push(`${url}`.split("/").pop()), real.fetch.call(self, url));
        device.createComputePipelineAsync = (it) => (compiled++, real.create.call(device, it));
        const kernel = await load(url, { device });
        return [fetched, compiled, [...(await kernel.run({ x: floats(1, 2, 3, 4) })).out]];
        """,
        url=url,
    )
    assert fetched == ["manifest.json", "1_add.wgsl", "2_neg.wgsl", "7_square.wgsl"]
    assert (compiled, out) == (3, [4, 9, 16, 25])


@check
def the_manuals_examples_work(site):
    build_the_example(site.cli)
    Path("example.html").write_text(example("html"), "utf-8")
    site.open("example.html")
    shown = site.run("""
        const output = document.querySelector("output");
        while (!output.value) await new Promise((resolve) => setTimeout(resolve, 10));
        return output.value;
    """)
    assert f"It shows `{shown}`." in PAGE

    site.reset()
    ending = "self.device = device; const found = await download(out); alive.clear(); return found"
    assert site.run(example("js") + ending) == pytest.approx([30, 36, 42, 48])


@check
def the_declarations_name_what_the_module_has(site):
    declared = Path("kernels/web/wgslfuse.d.ts").read_text("utf-8")
    exports, kernel, call = site.run(
        """
        const kernel = await load(url, { device });
        const call = kernel.bind({ x: upload([]), out: upload([]) });
        const methods = Object.getOwnPropertyNames(Object.getPrototypeOf(kernel)).slice(1);
        return [Object.keys(wgslfuse), [...Object.keys(kernel), ...methods], Object.keys(call)];
        """,
        url=site.build("inputs: {x: [4]}\nops: [relu]"),
    )
    assert set(exports) == set(re.findall(r"export function (\w+)", declared))
    for name, members in (("Kernel", kernel), ("Call", call)):
        body = re.search(rf"(?s)interface {name} {{(.*?)\n}}", declared)[1]
        assert set(members) == set(re.findall(r"(?m)^  (?:readonly )?(\w+)", body))


@check
def any_name_is_a_name(site):
    spec = """
        name: "é #1 100%"
        inputs: {__proto__: [2], größe: [2], constructor: [2]}
        ops: [__proto__ = __proto__ + größe, then = __proto__ * constructor]
        outputs: [__proto__, then]
    """
    found = site.run(
        """
        const kernel = await load(url.split("/").map(encodeURIComponent).join("/"), { device });
        const inputs = { ["__proto__"]: floats(1, 2), größe: floats(3, 4) };
        const missing = await refusal(() => kernel.run(inputs));
        const outputs = await kernel.run({ ...inputs, constructor: floats(2, 3) });
        const lists = Object.entries(outputs).map(([name, array]) => [name, [...array]]);
        return [missing, lists, Object.keys(kernel.tensors())];
        """,
        url=site.build(spec),
    )
    assert found == [
        "TypeError: missing input 'constructor'",
        [["__proto__", [4, 6]], ["then", [8, 18]]],
        ["__proto__", "größe", "constructor", "__proto__.out", "then"],
    ]


@slow_check
def subgroup_matrices_are_refused_by_name(site):
    """SwiftShader has none, so devices that have other ones are described."""
    text = "inputs: {a: [32, 32]}\nops: [a @ a]\ndtype: f16"
    url = site.build(text, "--feature", "subgroup-matrix=16x8x16", dtype="f16")
    setup = """
        const manifest = await (await fetch(`${url}/manifest.json`)).json();
        const features = new Set(manifest.required_features);
        const config = { componentType: "f16", resultComponentType: "f32", M: 16, N: 8, K: 16 };
        if (!Object.keys(config).every((key) => key in GPUSubgroupMatrixConfig.prototype)) throw 1;
        const on = async (changes, subgroupMinSize = 32, subgroupMaxSize = 32) => {
          const adapter = await navigator.gpu.requestAdapter();
          const subgroupMatrixConfigs = [{ ...config, ...changes }];
          const adapterInfo = { subgroupMatrixConfigs, subgroupMinSize, subgroupMaxSize };
          const described = { features: { value: features }, adapterInfo: { value: adapterInfo } };
          const device = Object.defineProperties(await adapter.requestDevice(), described);
          return load(url, { device });
        }
    """
    needs = "needs subgroup-matrix=16x8x16/32; the device has"
    site.refusals(
        setup,
        {
            "load(url)": "feature chromium-experimental-subgroup-matrix, which the adapter lacks",
            "on({ N: 16 })": f"{needs} 16x16x16/32",
            "on({}, 64, 64)": f"{needs} 16x8x16/64",
            "on({}, 32, 64)": f"{needs} 16x8x16/32 to 64",
            "on({ resultComponentType: 'f16' })": f"{needs} none",
            "on({})": "matmul.wgsl:",  # It is accepted, and gets as far as compiling.
        },
        url=url,
    )


@check
def f16_is_converted_as_numpy_converts_it(site):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    exact = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    ties = (exact[:-1] + exact[1:]) / 2
    beside = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    far = np.float32([65519, 65520, 1e38, -7e4, 1e-30, -1e-45, np.inf, -np.inf, np.nan])
    values = np.concatenate([exact, ties, *beside, far])
    values.tofile("floats.bin")
    expected = to_storage(values, DType.F16)
    expected.tofile("halves.bin")
    # A copy in place of the kernel's code, so that no adapter's rounding comes between.
    url = site.build(f"inputs: {{x: [{values.size}]}}\nops: [neg]", dtype="f16")
    Path(url, "neg.wgsl").write_text("""
        @group(0) @binding(0) var<storage> x: array<vec4u>;
        @group(0) @binding(1) var<storage, read_write> out: array<vec4u>;
        @compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) {
            if (id.x < arrayLength(&x)) { out[id.x] = x[id.x]; }
        }
    """)
    rounded, from_bits, widened = site.run(
        """
        const kernel = await load(url, { device });
        const copy = async (x) => base64((await kernel.run({ x })).out);
        const bits = await fetchArray("halves.bin", "Uint16Array");
        const wide = await fetchArray("floats.bin", "Float32Array");
        const found = [await copy(wide), await copy(bits)];
        delete globalThis.Float16Array;
        return [...found, await copy(bits)];
        """,
        url=url,
    )
    assert decode(rounded, "<f2").tobytes() == decode(from_bits, "<f2").tobytes()
    assert decode(from_bits, "<f2").tobytes() == expected.tobytes()
    np.testing.assert_array_equal(decode(widened, "<f4"), expected.astype(np.float32))


@check
def arrays_may_be_views_and_bad_ones_are_refused(site):
    url = site.build("inputs: {x: [3], b: {shape: [], dtype: f32}}\nops: [add: b]", dtype="f16")
    site.refusals(
        "self.kernel = await load(url, { device }); const x = floats(1, 2, 3), b = floats(1)",
        {
            "kernel.run({ x })": "TypeError: missing input 'b'",
            "kernel.run({ x, b, y: x })": "TypeError: unknown input 'y': there is x, b",
            "kernel.run({ x: b, b })": "RangeError: 'x' at [3] needs 3 values, and has 1",
            "kernel.run({ x: [1, 2, 3], b })": "TypeError: 'x' must be a Float32Array or",
            "kernel.run({ x, b: new Uint16Array(1) })": "TypeError: 'b' must be a Float32Array",
            "kernel.run({ x, b }, { n: 1 })": "unknown dynamic dim or param 'n': there is none",
        },
        url=url,
    )
    views = """
        const all = floats(9, 1, 2, 3, 10);
        const running = kernel.run(new Map([["x", all.subarray(1, 4)], ["b", all.subarray(4)]]));
        all.fill(0);
        return [...(await running).out];
    """
    assert site.run(views) == [11, 12, 13]


@check
def runs_on_the_callers_buffers_and_encoder(site):
    url = site.build("inputs: {p: [4], g: [4]}\nops: [p = p - 2 * g]", "--unfused")
    before, after, held, still_open = site.run(
        """
        const kernel = await load(url, { device });
        const weights = upload([...Array(64).fill(0), 1, 2, 3, 4], 512);
        const g = { buffer: weights, offset: 256 }, a = upload([10, 10, 10, 10]), b = upload([]);
        const there = kernel.bind({ p: a, g, "p.out": b });
        const back = kernel.bind({ p: b, g, "p.out": a });
        const encoder = device.createCommandEncoder();
        there.encode(encoder);
        const pass = encoder.beginComputePass();
        back.encode(pass);
        there.encode(pass);
        pass.end();
        const before = await download(b);
        device.queue.submit([encoder.finish()]);
        const held = [alive.size];
        there.destroy();
        held.push(alive.size);
        kernel.destroy();
        return [before, await download(b), held, await download(a)];
        """,
        url=url,
    )
    assert (before, after, still_open) == ([0, 0, 0, 0], [4, -2, -8, -14], [6, 2, -2, -6])
    assert held == [2, 1]


@check
def bad_buffers_are_refused(site):
    site.refusals(
        """
        const kernel = await load(url, { device }), encoder = device.createCommandEncoder();
        const x = upload([], 288), out = upload([], 32), call = kernel.bind({ x, out });
        """,
        {
            "kernel.bind({ x })": "TypeError: missing buffer 'out'",
            "kernel.bind({ x, out, y: x })": "TypeError: unknown buffer 'y'",
            "kernel.bind({ x, out: upload([], 20) })": "'out' needs 32 bytes, and has 20",
            "kernel.bind({ x: { buffer: out, offset: 256 }, out: x })": "'x' needs 32 bytes",
            "kernel.bind({ x: { buffer: x, size: 16 }, out })": "'x' needs 32 bytes, and has 16",
            "kernel.bind({ x: { buffer: x, offset: 16 }, out })": "'x' must be a multiple of 256",
            "kernel.bind({ x: upload([], 32, 0), out })": "'x' must be a GPUBuffer with STORAGE",
            "kernel.bind({ x: new Float32Array(8), out })": "'x' must be a GPUBuffer",
            "kernel.bind({ x, out: x })": "'out' is written, so it cannot share a buffer with 'x'",
            "(call.destroy(), call.encode(encoder))": "this call was destroyed",
            "(kernel.destroy(), kernel.bind({ x, out }))": "s/default/f32 was destroyed",
        },
        url=site.build("inputs: {x: [5]}\nops: [relu]"),
    )


@check
def asks_for_the_limits_that_it_needs(site):
    url = site.build("inputs: {x: [40000000]}\nops: [relu]")
    limit, lost, refused = site.run(
        """
        const kernel = await load(url);
        kernel.destroy();
        const { limits, lost } = kernel.device;
        const refused = await refusal(() => load(url, { device }));
        return [limits.maxStorageBufferBindingSize, (await lost).reason, refused];
        """,
        url=url,
    )
    assert (limit, lost) == (160_000_000, "destroyed")
    assert "needs maxStorageBufferBindingSize of 160000000; the device has 134217728" in refused
    too_large = site.build("inputs: {x: [1000000000]}\nops: [relu]")
    site.refusals("", {"load(url)": "of 4000000000; the adapter has"}, url=too_large)


@check
def a_bad_build_is_refused_with_the_cause(site):
    url = site.build("inputs: {x: [4]}\nops: [relu]")
    forms = [url, f"{url}/", f"{url}/manifest.json", f"{url}?v=2", f"/{url}/manifest.json?v=2#x"]
    loading = "return Promise.all(urls.map(async (u) => (await load(u, { device })).manifest.spec))"
    assert site.run(loading, urls=forms) == ["s"] * len(forms)

    for name in ("newer", "other", "featured", "broken", "greedy", "incomplete"):
        shutil.copytree(url, name)
    edit_manifest("newer", format=3)
    Path("other/manifest.json").write_text("<!doctype html>")
    edit_manifest("featured", required_features=["shader-f16"])
    Path("broken/relu.wgsl").write_text("\n\nfn main() { oops(); }")
    Path("greedy/relu.wgsl").write_text(
        Path(url, "relu.wgsl").read_text().replace("array<vec4f>", "array<vec4f, 9>")
    )
    Path("incomplete/relu.wgsl").unlink()
    site.refusals(
        "const x = floats(1, 2, 3, 4), doomed = await load(url)",
        {
            "load('absent')": "cannot fetch absent/manifest.json: HTTP 404",
            "load('newer')": "has format 3: use a newer wgslfuse.js",
            "load('other')": "is not a wgslfuse manifest",
            "load('featured', { device })": "needs the feature shader-f16, which the device lacks",
            "load('broken', { device })": "broken/relu.wgsl:3:13: unresolved call target 'oops'",
            "load('incomplete', { device })": "relu.wgsl: HTTP 404",
            "load('greedy', { device }).then((kernel) => kernel.run({ x }))": "is too small",
            "(doomed.device.destroy(), doomed.run({ x }))": "Error",
        },
        url=url,
    )
