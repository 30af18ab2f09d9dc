// Runs the kernels that `wgslfuse build --target web` writes. See wgslfuse.d.ts for the API.
// Written by wgslfuse: the next build replaces any edit.

const FORMAT = 2;

// The limits whose need grows with a dynamic dim.
const BUFFER_LIMITS = ["maxStorageBufferBindingSize", "maxBufferSize"];
const GRID_LIMIT = "maxComputeWorkgroupsPerDimension";

const BINDING_TYPES = { read: "read-only-storage", read_write: "storage", uniform: "uniform" };

// Weights go to the device in pieces, so that the page never holds a whole model.
const PIECE_BYTES = 4 << 20;
const MAX_HEADER_BYTES = 100e6;

const SETTERS = {
  u32: (view, offset, value) => view.setUint32(offset, value, true),
  i32: (view, offset, value) => view.setInt32(offset, value, true),
  f32: (view, offset, value) => view.setFloat32(offset, value, true),
  f16: (view, offset, value) => view.setUint16(offset, toHalves(Float32Array.of(value))[0], true),
};

const OPERATORS = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => Math.floor(a / b),
  mod: (a, b) => a % b,
  min: Math.min,
  max: Math.max,
};

export async function load(urls, { device, weights, onProgress } = {}) {
  const given = await fetchBuilds([urls].flat());
  const adapter = device ? undefined : await findAdapter();
  const builds = bestBuilds(given, device ?? adapter, device ? "device" : "adapter");
  device ??= await openDevice(adapter, builds);
  const lasting = new LastingBuffers(device);
  const stop = new AbortController();
  try {
    for (const { manifest } of builds) checkSupport(manifest, device, "device");
    const [sizes] = await Promise.all([
      Promise.all(builds.map((build) => compileSize(device, build))),
      loadWeights(device, builds[0], lasting, { url: weights, onProgress, signal: stop.signal }),
    ]);
    return new Kernel(sizes, device, lasting, Boolean(adapter));
  } catch (error) {
    stop.abort();
    lasting.free();
    if (adapter) device.destroy();
    throw error;
  }
}

export async function requestDevice(urls, options) {
  const builds = await Promise.all(urls.map(fetchBuild));
  return openDevice(await findAdapter(options), builds);
}

class Kernel {
  #sizes;
  #lasting;
  #ownsDevice;
  #calls = new Set();

  constructor(sizes, device, lasting, ownsDevice) {
    this.manifests = sizes.map((size) => size.manifest);
    this.manifest = this.manifests[0];
    this.device = device;
    this.#sizes = sizes;
    this.#lasting = lasting;
    this.#ownsDevice = ownsDevice;
  }

  tensors(values) {
    const tensors = this.#planAt(values).buffers.filter(isTensor);
    return Object.fromEntries(tensors.map((tensor) => [tensor.name, tensor]));
  }

  async run(inputs, values) {
    const { device } = this;
    const plan = this.#planAt(values);
    const outputs = plan.buffers.filter(({ role }) => role === "output");
    const wanted = plan.buffers.filter(({ role }) => role === "input");
    const named = withScales(byName(inputs ?? {}, wanted, "input"), wanted);
    const given = pick(named, wanted, "input");
    const arrays = new Map(wanted.map((input, i) => [input.name, toStorage(input, given[i])]));
    const memory = new Memory(device);
    try {
      const readbacks = await watched(device, () => {
        const isModel = Boolean(this.manifest.weights);
        const work = isModel ? this.#workKept(plan, arrays) : this.#workOnce(plan, arrays, memory);
        const encoder = device.createCommandEncoder();
        record(encoder, work);
        const copies = outputs.map((output) => {
          const copy = memory.create(output, GPUBufferUsage.COPY_DST | GPUBufferUsage.MAP_READ);
          const { buffer } = work.resources.get(output.name);
          encoder.copyBufferToBuffer(buffer, 0, copy, 0, output.bytes);
          return copy;
        });
        device.queue.submit([encoder.finish()]);
        return copies;
      });
      await Promise.all(readbacks.map((buffer) => buffer.mapAsync(GPUMapMode.READ)));
      return Object.fromEntries(
        outputs.map((b, i) => [b.tensor ?? b.name, fromStorage(b, readbacks[i].getMappedRange())]),
      );
    } catch (error) {
      this.#dropKeptWork(plan.size); // Its buffers may be what failed.
      throw error;
    } finally {
      memory.free();
    }
  }

  bind(buffers, values) {
    const plan = this.#planAt(values);
    const given = checkBuffers(plan, plan.size.usages, buffers, this.device.limits);
    const memory = new Memory(this.device);
    const work = this.#prepare(plan, given, memory);
    const call = {
      encode: (encoder) => {
        if (!this.#calls.has(call)) throw new Error("this call was destroyed");
        record(encoder, work);
      },
      destroy: () => {
        this.#calls.delete(call);
        memory.free();
      },
    };
    this.#calls.add(call);
    return call;
  }

  async readState(name) {
    const entry = this.#stateNamed(name);
    const memory = new Memory(this.device);
    try {
      const copy = memory.create(entry, GPUBufferUsage.COPY_DST | GPUBufferUsage.MAP_READ);
      const encoder = this.device.createCommandEncoder();
      encoder.copyBufferToBuffer(this.#lastingBuffer(entry), 0, copy, 0, entry.bytes);
      this.device.queue.submit([encoder.finish()]);
      await copy.mapAsync(GPUMapMode.READ);
      return fromStorage(entry, copy.getMappedRange());
    } finally {
      memory.free();
    }
  }

  writeState(name, array) {
    const entry = this.#stateNamed(name);
    writePadded(this.device, this.#lastingBuffer(entry), 0, bytesOf(toStorage(entry, array)));
  }

  reset() {
    const encoder = this.device.createCommandEncoder();
    for (const { name } of this.#state()) {
      if (this.#lasting.has(name)) encoder.clearBuffer(this.#lasting.get(name));
    }
    this.device.queue.submit([encoder.finish()]);
  }

  destroy() {
    for (const call of this.#calls) call.destroy();
    for (const size of this.#sizes ?? []) this.#dropKeptWork(size);
    this.#lasting.free();
    if (this.#ownsDevice) this.device.destroy();
    this.#sizes = null;
  }

  #liveSizes() {
    if (!this.#sizes) throw new Error(`${caseName(this.manifest)} was destroyed`);
    return this.#sizes;
  }

  #planAt(given = {}) {
    const [size, values] = sizeFor(this.#liveSizes(), given);
    const plan = planAt(size.manifest, fieldValues(size.manifest, values));
    checkFit(plan, this.device.limits);
    return { ...plan, size };
  }

  #state() {
    return this.#liveSizes()[0].manifest.buffers.filter(isState);
  }

  #stateNamed(name) {
    byName(new Map([[name]]), this.#state(), "state");
    return this.#state().find((entry) => entry.name === name);
  }

  // State is made at its first use, since a caller may bind buffers of their own instead.
  #lastingBuffer(entry) {
    const usage = usageOf(this.#sizes[0], entry) | copyable();
    return this.#lasting.get(entry.name) ?? this.#lasting.create(entry, usage);
  }

  #workOnce(plan, arrays, memory) {
    const own = plan.buffers.filter(isTensor).map((entry) => {
      const usage = usageOf(plan.size, entry) | GPUBufferUsage.COPY_SRC;
      return [entry.name, { buffer: memory.create(entry, usage, arrays.get(entry.name)) }];
    });
    return this.#prepare(plan, new Map(own), memory);
  }

  // A model has hundreds of bind groups, so they and their buffers stay until dims outgrow them.
  #workKept(plan, arrays) {
    const { device } = this;
    const { size } = plan;
    const roomIn = ({ name }) => size.kept?.resources.get(name).size ?? 0;
    if (plan.buffers.some((entry) => entry.bytes > roomIn(entry))) {
      const most = Math.min(...BUFFER_LIMITS.map((limit) => device.limits[limit]));
      const buffers = plan.buffers.map((entry) => {
        const ample = Math.min(2 ** Math.ceil(Math.log2(entry.bytes)), most);
        return entry.bytes_rule ? { ...entry, bytes: Math.max(ample, roomIn(entry)) } : entry;
      });
      this.#dropKeptWork(size);
      const memory = new Memory(device);
      const own = buffers
        .filter((entry) => isTensor(entry) || entry.fields)
        .map((it) => [it.name, { buffer: memory.create(it, usageOf(size, it) | copyable()) }]);
      size.kept = { ...this.#prepare({ ...plan, buffers }, new Map(own), memory), memory };
    }
    const { resources, steps } = size.kept;
    for (const entry of plan.buffers) {
      const data = arrays.get(entry.name) ?? packNumbers(entry, plan.values);
      if (data) writePadded(device, resources.get(entry.name).buffer, 0, bytesOf(data));
    }
    const resized = (step, i) => ({ ...step, workgroups: plan.dispatches[i].workgroups });
    return { resources, resets: [], steps: steps.map(resized) };
  }

  #dropKeptWork(size) {
    size.kept?.memory.free();
    size.kept = undefined;
  }

  // Each call has a uniform buffer of its own, so calls that share a submit keep their values.
  #prepare(plan, given, memory) {
    const resources = new Map();
    for (const entry of plan.buffers) {
      const preset = isReset(entry) ? undefined : packNumbers(entry, plan.values);
      const resource = given.get(entry.name) ?? {
        buffer:
          isState(entry) || isWeight(entry)
            ? this.#lastingBuffer(entry)
            : memory.create(entry, usageOf(plan.size, entry), preset),
      };
      resources.set(entry.name, { offset: 0, ...resource, size: entry.bytes });
    }
    const steps = plan.dispatches.map((dispatch, i) => {
      const pipeline = plan.size.pipelines[i];
      const bindGroups = groupsOf(dispatch).map((bindings, group) => {
        const entries = bindings.map(({ binding, buffer, size }) => {
          const whole = resources.get(buffer);
          return { binding, resource: { ...whole, size: size ?? whole.size } };
        });
        const layout = pipeline.getBindGroupLayout(group);
        return this.device.createBindGroup({ label: dispatch.file, layout, entries });
      });
      return { pipeline, bindGroups, workgroups: dispatch.workgroups };
    });
    return { resources, resets: [...resetsOf(plan, resources, memory)], steps };
  }
}

// Loading

// A test size has weights, and no file of them.
async function fetchBuilds(urls) {
  if (!urls.length) throw new TypeError("`load` needs the URL of at least one build");
  const all = await Promise.all(urls.map(fetchBuild));
  const builds = all.filter(({ manifest }) => manifest.weights || !manifest.buffers.some(isWeight));
  if (!builds.length) {
    throw new Error(`${caseName(all[0].manifest)} is at a test size, which no checkpoint fits`);
  }
  const lasting = ({ weights, buffers }) =>
    JSON.stringify([weights?.layout, buffers.filter(isState)]);
  for (const { manifest } of builds) {
    const first = builds.find((build) => build.manifest.dtype === manifest.dtype).manifest;
    if (manifest.spec !== builds[0].manifest.spec || lasting(manifest) !== lasting(first)) {
      const other = caseName(manifest === first ? builds[0].manifest : first);
      throw new Error(`${caseName(manifest)} cannot share weights and state with ${other}`);
    }
  }
  return builds;
}

// For each size, the build with the most features of those that can run, and all of one dtype.
function bestBuilds(builds, gpu, holder) {
  const refusals = [];
  const runnable = builds.filter(({ manifest }) => {
    try {
      checkSupport(manifest, gpu, holder);
      return true;
    } catch (refusal) {
      refusals.push(refusal);
      return false;
    }
  });
  if (!runnable.length) throw refusals[0];
  const features = ({ manifest }) => manifest.required_features.length;
  const ranked = runnable.toSorted((a, b) => features(b) - features(a));
  const { dtype } = ranked[0].manifest;
  const bestOf = (size) =>
    ranked.find(({ manifest }) => manifest.size === size && manifest.dtype === dtype);
  return runnable.filter((build) => build === bestOf(build.manifest.size));
}

async function fetchBuild(url) {
  const [, path, query] = /^([^?#]*)(.*)$/s.exec(url);
  const file = path.endsWith(".json") ? path : path.replace(/([^/])$/, "$1/") + "manifest.json";
  const response = await fetchOk(file + query);
  const manifest = await response.json().catch(() => null);
  if (manifest?.format > FORMAT) {
    throw new Error(`${response.url} has format ${manifest.format}: use a newer wgslfuse.js`);
  }
  if (!(manifest?.format >= 1) || !manifest.dispatches) {
    throw new Error(`${response.url} is not a wgslfuse manifest`);
  }
  return { manifest, url: response.url, query };
}

async function fetchOk(url, options) {
  const response = await fetch(url, options).catch((cause) => {
    throw new Error(`cannot fetch ${url}: ${cause.message}`, { cause });
  });
  if (!response.ok) throw new Error(`cannot fetch ${url}: HTTP ${response.status}`);
  return response;
}

async function findAdapter(options) {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter(options);
  if (!adapter) throw new Error("no WebGPU adapter: WebGPU needs https or localhost, and a GPU");
  return adapter;
}

function openDevice(adapter, builds) {
  const manifests = builds.map((build) => build.manifest);
  const requiredLimits = {};
  for (const manifest of manifests) {
    checkSupport(manifest, adapter, "adapter");
    for (const [limit, needed] of needsOf(manifest)) {
      const granted = Math.min(needed, adapter.limits[limit]);
      requiredLimits[limit] = Math.max(requiredLimits[limit] ?? 0, granted);
    }
  }
  const requiredFeatures = manifests.flatMap((manifest) => manifest.required_features);
  return adapter.requestDevice({ requiredFeatures, requiredLimits });
}

// A dynamic build lists the limits for its largest values, and smaller ones may still fit.
function checkSupport(manifest, { features, limits, info, adapterInfo }, holder) {
  const name = caseName(manifest);
  for (const feature of manifest.required_features) {
    if (!features.has(feature)) {
      throw new Error(`${name} needs the feature ${feature}, which the ${holder} lacks`);
    }
  }
  if (manifest.subgroup_matrix) {
    checkMatrices(name, manifest.subgroup_matrix, info ?? adapterInfo ?? {}, holder);
  }
  const checkedLater = fieldsOf(manifest).some(isDim) ? [...BUFFER_LIMITS, GRID_LIMIT] : [];
  for (const [limit, needed] of needsOf(manifest)) {
    if (!checkedLater.includes(limit)) checkLimit(name, limit, needed, limits, holder);
  }
}

// `required_limits` has only those above WebGPU's defaults, and compatibility mode gives less.
function* needsOf({ required_limits: raised, buffers, dispatches }) {
  yield* Object.entries(raised);
  for (const { bytes } of buffers) yield* BUFFER_LIMITS.map((limit) => [limit, bytes]);
  for (const dispatch of dispatches) {
    const [x, y, z] = dispatch.workgroup_size;
    const uniforms = dispatch.bindings.filter(({ access }) => access === "uniform");
    const uniformBuffers = buffers.filter(({ name }) => uniforms.some((b) => b.buffer === name));
    yield* Object.entries({
      maxComputeInvocationsPerWorkgroup: x * y * z,
      maxComputeWorkgroupSizeX: x,
      maxComputeWorkgroupSizeY: y,
      maxComputeWorkgroupSizeZ: z,
      maxComputeWorkgroupStorageSize: dispatch.workgroup_bytes,
      maxStorageBuffersPerShaderStage: dispatch.bindings.length - uniforms.length,
      maxUniformBuffersPerShaderStage: uniforms.length,
      maxUniformBufferBindingSize: Math.max(0, ...uniformBuffers.map(({ bytes }) => bytes)),
      maxBindGroups: groupsOf(dispatch).length,
      [GRID_LIMIT]: Math.max(...dispatch.workgroups),
    });
  }
}

// The shaders divide their work by the subgroup's size, so it must be the only one possible.
function checkMatrices(name, { m, n, k, subgroup_size: size }, info, holder) {
  const offered = [...(info.subgroupMatrixConfigs ?? [])]
    .filter((config) => config.componentType === "f16" && config.resultComponentType === "f32")
    .map((config) => {
      const least = config.minSubgroupSize ?? info.subgroupMinSize;
      const most = config.maxSubgroupSize ?? info.subgroupMaxSize;
      return `${config.M}x${config.N}x${config.K}/${least === most ? most : `${least} to ${most}`}`;
    });
  const needed = `${m}x${n}x${k}/${size}`;
  if (!offered.includes(needed)) {
    const has = offered.join(", ") || "none that sum f16 in f32";
    throw new Error(`${name} needs subgroup-matrix=${needed}; the ${holder} has ${has}`);
  }
}

function checkLimit(user, limit, needed, limits, holder = "device") {
  if (needed > limits[limit]) {
    throw new RangeError(`${user} needs ${limit} of ${needed}; the ${holder} has ${limits[limit]}`);
  }
}

// A pipeline for each dispatch. All are compiled side by side, and those that share a file once.
async function compileSize(device, build) {
  const pipelines = new Map();
  const pending = build.manifest.dispatches.map((dispatch) => {
    const { file, entry_point: entryPoint, overrides } = dispatch;
    const key = JSON.stringify([file, entryPoint, overrides, layoutOf(dispatch)]);
    if (!pipelines.has(key)) pipelines.set(key, compile(device, dispatch, build));
    return pipelines.get(key);
  });
  const { manifest } = build;
  return { manifest, pipelines: await Promise.all(pending), usages: usagesOf(manifest) };
}

async function compile(device, dispatch, build) {
  const { file, entry_point: entryPoint, overrides: constants } = dispatch;
  const url = new URL(encodeURIComponent(file), build.url);
  const code = await (await fetchOk(url + build.query)).text();
  let module;
  try {
    const layout = await watched(device, () => {
      module = device.createShaderModule({ label: file, code });
      const bindGroupLayouts = layoutOf(dispatch).map((it) => device.createBindGroupLayout(it));
      return device.createPipelineLayout({ bindGroupLayouts });
    });
    const compute = { module, entryPoint, constants };
    return await device.createComputePipelineAsync({ label: file, layout, compute });
  } catch (cause) {
    const { messages } = await module.getCompilationInfo();
    const fault = messages.find(({ type }) => type === "error");
    const place = fault ? `${url}:${fault.lineNum}:${fault.linePos}` : url;
    throw new Error(`${place}: ${(fault ?? cause).message}`, { cause });
  }
}

// An automatic layout would drop a binding that a hand-written shader does not use.
function layoutOf(dispatch) {
  return groupsOf(dispatch).map((bindings) => ({
    entries: bindings.map(({ binding, access }) => ({
      binding,
      visibility: GPUShaderStage.COMPUTE,
      buffer: { type: BINDING_TYPES[access] },
    })),
  }));
}

// The bindings of each bind group. One that is passed over is empty.
function groupsOf({ bindings }) {
  const groups = [];
  for (const [binding, entry] of bindings.entries()) {
    (groups[entry.group ?? 0] ??= []).push({ binding, ...entry });
  }
  return Array.from(groups, (group) => group ?? []);
}

// Weights

// A safetensors file is the length of a JSON header, that header, and then each tensor's bytes.
async function loadWeights(device, build, lasting, { url, onProgress, signal }) {
  const { manifest } = build;
  if (!manifest.weights) return;
  url ??= new URL(manifest.weights.file, build.url) + build.query;
  const response = await fetchOk(url, { signal }).catch((cause) => {
    throw new Error(`${cause.message}. \`wgslfuse build --weights\` writes it`, { cause });
  });
  const stream = new ByteStream(response);
  const header = await readHeader(stream);
  const weights = manifest.buffers.filter(isWeight);
  const spanOf = ({ name }) => (Object.hasOwn(header, name) ? header[name].data_offsets : []);
  const fits = (entry, [start, end]) => Math.ceil((end - start) / 16) * 16 === entry.bytes;
  const hasLayout = header.__metadata__?.wgslfuse_layout === manifest.weights.layout;
  if (!hasLayout || !weights.every((entry) => fits(entry, spanOf(entry)))) {
    throw new Error(`${url} was not built for ${caseName(manifest)}: build both again`);
  }
  weights.sort((a, b) => spanOf(a)[0] - spanOf(b)[0]);
  const total = spanOf(weights.at(-1) ?? {})[1] ?? 0;
  let loaded = 0;
  onProgress?.({ loaded, total });
  for (const entry of weights) {
    const [start, end] = spanOf(entry);
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST;
    signal.throwIfAborted(); // By then, all that was made has been freed.
    const buffer = await watched(device, () => lasting.create(entry, usage));
    for (; loaded < end; onProgress?.({ loaded, total })) {
      const piece = await stream.read(Math.min(end - loaded, PIECE_BYTES));
      writePadded(device, buffer, loaded - start, piece);
      loaded += piece.length;
      await device.queue.onSubmittedWorkDone(); // Or a fast download would pile up in staging.
    }
  }
}

async function readHeader(stream) {
  const length = new DataView((await stream.read(8)).buffer).getBigUint64(0, true);
  const fault = new Error(`${stream.url} is not a safetensors file`);
  if (length > MAX_HEADER_BYTES) throw fault;
  return new Response(await stream.read(Number(length))).json().catch(() => Promise.reject(fault));
}

class ByteStream {
  #reader;
  #chunk = new Uint8Array();

  constructor(response) {
    this.url = response.url;
    this.#reader = response.body.getReader();
  }

  // The next so many bytes.
  async read(count) {
    const bytes = new Uint8Array(count);
    for (let filled = 0; filled < count; ) {
      if (!this.#chunk.length) this.#chunk = (await this.#reader.read()).value;
      if (!this.#chunk) throw new Error(`${this.url} is cut short`);
      const taken = this.#chunk.subarray(0, count - filled);
      bytes.set(taken, filled);
      filled += taken.length;
      this.#chunk = this.#chunk.subarray(taken.length);
    }
    return bytes;
  }
}

// Dims and params

const caseName = ({ spec, size, dtype }) => `${spec}/${size}/${dtype}`;
const isDim = (field) => field.type === "u32";
const isTensor = ({ role }) => role === "input" || role === "output";
const isState = ({ role }) => role === "state";
const isWeight = ({ role }) => role === "weight";
const elementCount = ({ shape }) => shape.reduce((count, extent) => count * extent, 1);

// What a caller may set. A hand-written shader's own struct may hold a param too.
function fieldsOf({ buffers }) {
  const params = buffers.flatMap(({ members = [] }) => members.filter(({ param }) => param));
  const fields = buffers.flatMap((buffer) => buffer.fields ?? []);
  fields.push(...params.map((member) => ({ ...member, name: member.param })));
  return [...new Map(fields.map((field) => [field.name, field])).values()];
}

// Users' names are kept in Maps, since one may be `__proto__` or `constructor`.
function byName(given, known, what) {
  const found = new Map(given instanceof Map ? given : Object.entries(given));
  const names = known.map(({ name }) => name);
  for (const name of found.keys()) {
    if (!names.includes(name)) {
      throw new TypeError(`unknown ${what} '${name}': there is ${names.join(", ") || "none"}`);
    }
  }
  return found;
}

function pick(given, known, what) {
  const found = byName(given ?? {}, known, what);
  return known.map(({ name }) => {
    if (!found.get(name)) throw new TypeError(`missing ${what} '${name}'`);
    return found.get(name);
  });
}

// The size that suits these values, and the values less any fixed dims, which only choose it.
function sizeFor(sizes, given) {
  if (sizes.length === 1) return [sizes[0], given];
  const values = new Map(given instanceof Map ? given : Object.entries(given));
  const { dims, buffers, spec } = sizes[0].manifest;
  const differs = (name) => sizes.some(({ manifest }) => manifest.dims[name] !== dims[name]);
  const differing = Object.keys(dims).filter(differs);
  const missing = differing.find((name) => !values.has(name));
  if (missing) throw new TypeError(`missing dim '${missing}': the sizes of ${spec} differ in it`);

  const isDynamic = (name) => fieldsOf(sizes[0].manifest).some((field) => field.name === name);
  const fixed = differing.filter((name) => !isDynamic(name));
  const fitting = sizes.filter((s) => fixed.every((n) => s.manifest.dims[n] === values.get(n)));
  if (!fitting.length) {
    const wanted = fixed.map((name) => `${name} = ${values.get(name)}`).join(", ");
    throw new RangeError(`no size of ${spec} that was loaded has ${wanted}`);
  }
  for (const name of fixed) values.delete(name);

  // The dims that shape the inputs come first: one token is no prompt.
  const namesIn = (rule) => rule.args?.flatMap(namesIn) ?? [rule];
  const inputs = buffers.filter(({ role }) => role === "input");
  const shaping = inputs.flatMap((input) => input.shape_rule ?? []).flatMap(namesIn);
  const distance = ({ manifest }, isShaping) =>
    differing
      .filter((name) => isDynamic(name) && shaping.includes(name) === isShaping)
      .map((name) => Math.abs(Math.log((manifest.dims[name] + 1) / (Number(values.get(name)) + 1))))
      .reduce(OPERATORS.add, 0);
  const nearer = (a, b) =>
    distance(a, true) - distance(b, true) || distance(a, false) - distance(b, false);
  return [fitting.sort(nearer)[0], values];
}

function fieldValues(manifest, given) {
  const fields = fieldsOf(manifest);
  const values = byName(given, fields, "dynamic dim or param");
  for (const field of fields) {
    const { name, min, max } = field;
    const value = values.get(name) ?? Number(field.value);
    if (typeof value !== "number") throw new TypeError(`'${name}' must be a number`);
    if (isDim(field) && !(Number.isInteger(value) && min <= value && value <= max)) {
      throw new RangeError(`'${name}' must be a whole number from ${min} to ${max}, not ${value}`);
    }
    if (Math.fround(value) !== value && !Number.isFinite(Math.fround(value))) {
      throw new RangeError(`'${name}' must be within the range of f32, not ${value}`);
    }
    values.set(name, value);
  }
  return values;
}

function planAt(manifest, values) {
  const evaluate = (rule) => {
    if (typeof rule === "number") return rule;
    if (typeof rule === "string") return values.get(rule);
    return OPERATORS[rule.op](...rule.args.map(evaluate));
  };
  for (const { value, at_most: atMost, text } of manifest.conditions ?? []) {
    const [left, right] = [value, atMost].map(evaluate);
    if (left > right) throw new RangeError(`${text} must hold, and here it is ${left} <= ${right}`);
  }
  return {
    values,
    buffers: manifest.buffers.map((buffer) => ({
      ...buffer,
      shape: (buffer.shape_rule ?? buffer.shape).map(evaluate),
      bytes: evaluate(buffer.bytes_rule ?? buffer.bytes),
    })),
    dispatches: manifest.dispatches.map((dispatch) => ({
      ...dispatch,
      workgroups: (dispatch.workgroups_rule ?? dispatch.workgroups).map(evaluate),
    })),
  };
}

function checkFit({ buffers, dispatches }, limits) {
  for (const { name, shape, bytes } of buffers) {
    for (const limit of BUFFER_LIMITS) checkLimit(`'${name}' at [${shape}]`, limit, bytes, limits);
  }
  for (const { file, workgroups } of dispatches) {
    checkLimit(file, GRID_LIMIT, Math.max(...workgroups), limits);
  }
}

// The fields or the members of a buffer, if it has any.
function packNumbers({ bytes, offset: tensorStart, fields = [], members = [] }, values) {
  if (!tensorStart && !fields.length && !members.length) return undefined;
  const view = new DataView(new ArrayBuffer(tensorStart ?? bytes));
  for (const { type, offset, name } of fields) SETTERS[type](view, offset, values.get(name));
  for (const { type, offset, value, param } of members) {
    SETTERS[type](view, offset, param ? values.get(param) : Number(value));
  }
  return view;
}

// The device

class Memory {
  #device;
  #buffers = [];

  constructor(device) {
    this.#device = device;
  }

  create({ name: label, bytes: size, offset = 0 }, usage, data) {
    const buffer = this.#device.createBuffer({ label, size, usage, mappedAtCreation: !!data });
    this.#buffers.push(buffer);
    if (data) {
      new Uint8Array(buffer.getMappedRange()).set(bytesOf(data), offset);
      buffer.unmap();
    }
    return buffer;
  }

  free() {
    for (const buffer of this.#buffers.splice(0)) buffer.destroy();
  }
}

// Weights and state, by name. All sizes share them.
class LastingBuffers extends Map {
  #memory;

  constructor(device) {
    super();
    this.#memory = new Memory(device);
  }

  create(entry, usage) {
    return this.set(entry.name, this.#memory.create(entry, usage)).get(entry.name);
  }

  free() {
    this.#memory.free();
  }
}

const copyable = () => GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;

function usageOf({ usages }, { name }) {
  return usages.get(name).reduce((flags, usage) => flags | GPUBufferUsage[usage], 0);
}

// A write must be whole words of four bytes.
function writePadded(device, buffer, offset, bytes) {
  const padded = bytes.length % 4 ? new Uint8Array(Math.ceil(bytes.length / 4) * 4) : bytes;
  if (padded !== bytes) padded.set(bytes);
  device.queue.writeBuffer(buffer, offset, padded);
}

// Whether each run must first put something in it. Only hand-written shaders have such buffers.
function isReset({ role, start, copy_of: original, offset, members }) {
  return role !== "constant" && Boolean(start || original || offset || members);
}

// The usages that each buffer needs, by its name. No dim or param changes them.
function usagesOf({ buffers, dispatches }) {
  const bindings = dispatches.flatMap((dispatch) => dispatch.bindings);
  const boundAs = (isWanted) => new Set(bindings.filter(isWanted).map(({ buffer }) => buffer));
  const uniforms = boundAs(({ access }) => access === "uniform");
  const stored = boundAs(({ access }) => access !== "uniform");
  const copied = new Set(buffers.map((entry) => entry.copy_of));
  const usages = new Map();
  for (const entry of buffers) {
    const needs = {
      STORAGE: stored.has(entry.name) || !uniforms.has(entry.name),
      UNIFORM: uniforms.has(entry.name),
      COPY_SRC: copied.has(entry.name),
      COPY_DST: isReset(entry),
    };
    usages.set(entry.name, Object.keys(needs).filter((usage) => needs[usage]));
  }
  return usages;
}

function checkBuffers(plan, usages, given, limits) {
  const named = byName(given ?? {}, plan.buffers.filter((b) => isTensor(b) || isState(b)), "buffer");
  const tensors = plan.buffers.filter((entry) => isTensor(entry) || named.has(entry.name));
  const resources = pick(given, tensors, "buffer").map((it) => (it.buffer ? it : { buffer: it }));
  const alignment = limits.minStorageBufferOffsetAlignment;
  for (const [i, tensor] of tensors.entries()) {
    const { name, role, bytes } = tensor;
    const { buffer, offset = 0, size = Infinity } = resources[i];
    const twins = tensors.filter((_, j) => j !== i && resources[j].buffer === buffer);
    const isInPlace = (twin) =>
      (resources[tensors.indexOf(twin)].offset ?? 0) === offset && mayShare(tensor, twin, plan);
    const lacking = usages.get(name).find((usage) => !(buffer.usage & GPUBufferUsage[usage]));
    if (lacking) throw new TypeError(`'${name}' must be a GPUBuffer with ${lacking} usage`);
    if (offset < 0 || offset % alignment !== 0) {
      throw new RangeError(`the offset of '${name}' must be a multiple of ${alignment}`);
    }
    const room = Math.min(size, buffer.size - offset);
    if (room < bytes) throw new RangeError(`'${name}' needs ${bytes} bytes, and has ${room}`);
    const twin = role !== "input" && twins.find((other) => !isInPlace(other));
    if (twin) {
      throw new TypeError(`'${name}' is written, so it cannot share a buffer with '${twin.name}'`);
    }
  }
  return new Map(tensors.map(({ name }, i) => [name, resources[i]]));
}

// An output in place may be its input's own buffer, if no dispatch wants the input as it was.
function mayShare(output, input, { dispatches }) {
  const isBound = dispatches.some((it) => it.bindings.some((b) => b.buffer === input.name));
  return output.copy_of === input.name && !output.offset && !isBound;
}

// The commands that give each run what it must find in its buffers.
function* resetsOf({ buffers, values }, resources, memory) {
  for (const entry of buffers.filter(isReset)) {
    const { buffer, offset, size } = resources.get(entry.name);
    const copy = (from, at, skip, bytes) => (encoder) =>
      encoder.copyBufferToBuffer(from, at, buffer, offset + skip, bytes);
    if (entry.start) yield (encoder) => encoder.clearBuffer(buffer, offset, size);
    const input = buffers.find(({ name }) => name === entry.copy_of);
    const original = resources.get(entry.copy_of);
    if (input && original.buffer !== buffer) {
      const [from, to] = [input.offset ?? 0, entry.offset ?? 0];
      const bytes = Math.min(input.bytes - from, size - to);
      yield copy(original.buffer, original.offset + from, to, bytes);
    }
    const members = packNumbers(entry, values);
    if (members) {
      const preset = { name: entry.name, bytes: members.byteLength };
      yield copy(memory.create(preset, GPUBufferUsage.COPY_SRC, members), 0, 0, preset.bytes);
    }
  }
}

function record(encoder, { resets, steps }) {
  if (resets.length && !encoder.beginComputePass) {
    throw new TypeError("each run first resets a buffer, so `encode` needs a GPUCommandEncoder");
  }
  for (const reset of resets) reset(encoder);
  const pass = encoder.beginComputePass?.() ?? encoder;
  for (const { pipeline, bindGroups, workgroups } of steps) {
    pass.setPipeline(pipeline);
    for (const [group, bindGroup] of bindGroups.entries()) pass.setBindGroup(group, bindGroup);
    pass.dispatchWorkgroups(...workgroups);
  }
  if (pass !== encoder) pass.end();
}

// Gives what `work` returns, or throws what WebGPU reports of it. Error scopes belong to the whole
// device, so `work` must not await: another caller's errors would land in them.
async function watched(device, work) {
  const filters = ["validation", "internal", "out-of-memory"];
  let result, reports;
  for (const filter of filters) device.pushErrorScope(filter);
  try {
    result = work();
  } finally {
    reports = Promise.all(filters.map(() => device.popErrorScope()));
  }
  const cause = (await reports).find(Boolean);
  if (cause) throw new Error(cause.message, { cause });
  return result;
}

// Typed arrays

const bytesOf = (array) => new Uint8Array(array.buffer, array.byteOffset, array.byteLength);

const INTEGER_ARRAYS = [
  ...["Int32Array", "Uint8Array", "Uint8ClampedArray", "Int8Array", "Int16Array", "Uint16Array"],
  ...["Uint32Array", "BigInt64Array", "BigUint64Array"],
];

// It takes any array of integers whose values fit.
function integers(Type, least, most) {
  const checked = (array, name) =>
    Type.from(array, (value, i) => {
      if (least <= value && value <= most) return Number(value);
      throw new RangeError(`'${name}' has ${value} at ${i}, and holds ${least} to ${most}`);
    });
  const holdsAll = most - least + 1 === 256 ** Type.BYTES_PER_ELEMENT;
  return {
    takes: INTEGER_ARRAYS,
    encode: (array, name) => (holdsAll && array instanceof Type ? array : checked(array, name)),
    decode: (mapped, start, count) => new Type(mapped, start, count).slice(),
  };
}

// For each dtype: the typed arrays that it takes, their bytes, and the values in a buffer.
const CODECS = {
  f32: {
    takes: ["Float32Array"],
    encode: (array) => array,
    decode: (mapped, start, count) => new Float32Array(mapped, start, count).slice(),
  },
  f16: {
    takes: ["Float32Array", "Float16Array", "Uint16Array"],
    encode: (array) => (array.BYTES_PER_ELEMENT === 4 ? toHalves(array) : array),
    decode: (mapped, start, count) =>
      globalThis.Float16Array
        ? new Float16Array(mapped, start, count).slice()
        : Float32Array.from(new Uint16Array(mapped, start, count), fromHalf),
  },
  bf16: {
    takes: ["Float32Array", "Uint16Array"],
    encode: (array) => (array.BYTES_PER_ELEMENT === 4 ? toBFloats(array) : array),
    decode: (mapped, start, count) => {
      const words = Uint32Array.from(new Uint16Array(mapped, start, count), (bits) => bits << 16);
      return new Float32Array(words.buffer);
    },
  },
  i32: integers(Int32Array, -(2 ** 31), 2 ** 31 - 1),
  u8: integers(Uint8Array, 0, 255),
  i8: integers(Int8Array, -128, 127),
  bool: integers(Uint8Array, 0, 1),
  u4: {
    takes: INTEGER_ARRAYS,
    encode: (array, name) => {
      const codes = integers(Uint8Array, 0, 15).encode(array, name);
      const bytes = new Uint8Array(Math.ceil(codes.length / 2));
      return bytes.map((_, i) => codes[2 * i] | (codes[2 * i + 1] << 4));
    },
    decode: (mapped, start, count) => {
      const bytes = new Uint8Array(mapped, start);
      return new Uint8Array(count).map((_, i) => (bytes[i >> 1] >> (4 * (i % 2))) & 15);
    },
  },
};

// GGML's Q4_0 and Q8_0, in f32 steps: a block's scale from its peak, and a scaled value's code.
const BLOCK_SIZE = 32;
const SCHEMES = {
  q4: {
    Codes: Uint8Array,
    scale: (peak) => peak / -8,
    code: (x) => Math.min(15, Math.trunc(Math.fround(x + 8.5))),
  },
  q8: {
    Codes: Int8Array,
    scale: (peak) => Math.abs(peak) / 127,
    code: (x) => Math.sign(x) * Math.round(Math.abs(x)),
  },
};

// A quantised input that comes as floats gives its codes and its scales.
function withScales(arrays, inputs) {
  for (const tensor of inputs.filter(({ quantized }) => quantized)) {
    const { name, quantized } = tensor;
    if (!arrays.get(name) || arrays.has(`${name}.scales`)) continue;
    const floats = toStorage({ ...tensor, dtype: "f32" }, arrays.get(name));
    const { Codes, scale, code } = SCHEMES[quantized];
    const codes = new Codes(floats.length);
    const scales = new Float32Array(floats.length / BLOCK_SIZE);
    for (let i = 0; i < scales.length; i++) {
      const block = floats.subarray(i * BLOCK_SIZE, (i + 1) * BLOCK_SIZE);
      scales[i] = scale(block.reduce((a, b) => (Math.abs(b) > Math.abs(a) || b !== b ? b : a)));
      if (!(Math.abs(scales[i]) < 65520)) {
        throw new RangeError(`no f16 scale can reach the block of '${name}' at ${i * BLOCK_SIZE}`);
      }
      const inverse = Math.fround(1 / scales[i]);
      const gain = Number.isFinite(inverse) ? inverse : 0;
      block.forEach((x, j) => (codes[i * BLOCK_SIZE + j] = code(Math.fround(x * gain))));
    }
    arrays.set(name, codes).set(`${name}.scales`, scales);
  }
  return arrays;
}

function toStorage(tensor, array) {
  const { name, dtype, shape } = tensor;
  const type = array[Symbol.toStringTag];
  const { takes, encode } = CODECS[dtype];
  if (!takes.includes(type)) {
    const wanted = takes === INTEGER_ARRAYS ? "typed array of integers" : takes.join(" or ");
    throw new TypeError(`'${name}' must be a ${wanted}`);
  }
  const count = elementCount(tensor);
  if (array.length !== count) {
    throw new RangeError(`'${name}' at [${shape}] needs ${count} values, and has ${array.length}`);
  }
  return encode(array, name);
}

function fromStorage(tensor, mapped) {
  return CODECS[tensor.dtype].decode(mapped, tensor.offset ?? 0, elementCount(tensor));
}

// Rounds to the nearest f16, ties to even. Finite values past its range become ±65504.
function toHalves(floats) {
  const words = new Uint32Array(floats.buffer, floats.byteOffset, floats.length);
  const halves = new Uint16Array(floats.length);
  for (let i = 0; i < floats.length; i++) {
    const size = Math.abs(floats[i]);
    const bits = words[i] & 0x7fffffff;
    let half = 0x7e00; // NaN
    if (size < 2 ** -14) half = size * 2 ** 24 + 2 ** 52 - 2 ** 52;
    else if (size <= 65504) half = (bits - (112 << 23) + 0xfff + ((bits >> 13) & 1)) >> 13;
    else if (size < Infinity) half = 0x7bff;
    else if (size === Infinity) half = 0x7c00;
    halves[i] = ((words[i] >> 16) & 0x8000) | half;
  }
  return halves;
}

// As `toHalves`, for the upper half of an f32.
function toBFloats(floats) {
  const words = new Uint32Array(floats.buffer, floats.byteOffset, floats.length);
  return Uint16Array.from(words, (word) => {
    const bits = word & 0x7fffffff;
    let size = bits > 0x7f800000 ? 0x7fc0 : 0x7f80;
    if (bits < 0x7f800000) size = Math.min((bits + 0x7fff + ((bits >> 16) & 1)) >> 16, 0x7f7f);
    return ((word >> 16) & 0x8000) | size;
  });
}

function fromHalf(half) {
  const sign = half & 0x8000 ? -1 : 1;
  const exponent = (half >> 10) & 31;
  const fraction = half & 1023;
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}
