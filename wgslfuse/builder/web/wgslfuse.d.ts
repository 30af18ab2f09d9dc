// Types for wgslfuse.js. WebGPU's own come from TypeScript's DOM library or from @webgpu/types.
// Written by wgslfuse: the next build replaces any edit.

/**
 * Fetches a built case, compiles its shaders, and streams a model's weights to the device.
 *
 * @param urls A case's folder, or its `manifest.json`. Its query is kept for the other files.
 *   Or a list of builds of one spec. They share weights and state, and each call takes the size
 *   that suits its dims. Of builds with different features, it uses the best that the device has.
 */
export function load(
  urls: string | URL | readonly (string | URL)[],
  options?: LoadOptions,
): Promise<Kernel>;

export interface LoadOptions {
  /** Without one, the kernel opens its own, with the features and limits it needs. */
  device?: GPUDevice;
  /** The file of weights that `build` wrote, if it is no longer where the manifest says. */
  weights?: string | URL;
  /** Called as the weights arrive, with their bytes. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
}

/** Opens one device with the features and limits that all of these cases need. */
export function requestDevice(
  urls: readonly (string | URL)[],
  options?: GPURequestAdapterOptions,
): Promise<GPUDevice>;

export interface Kernel {
  /** Of the builds in use, one for each size; and the first of them. */
  readonly manifests: readonly Manifest[];
  readonly manifest: Manifest;
  readonly device: GPUDevice;

  /**
   * Uploads the inputs, runs, and reads the outputs back. Arrays are dense and row-major.
   *
   * An f16 input is a `Float16Array`, a `Uint16Array` of bits, or a `Float32Array`, which is
   * rounded. An f16 output is a `Float16Array`, or a `Float32Array` where there is no such type.
   * An integer input is any array of integers that fit, one to an element. A quantised input `w`
   * is a `Float32Array`; or else its codes, with `w.scales`.
   */
  run(inputs: Named<Input>, values?: Values): Promise<Record<string, Output>>;

  /** A copy of a state tensor, after all that has been submitted. */
  readState(name: string): Promise<Output>;

  /** Replaces all of a state tensor. */
  writeState(name: string, array: Input): void;

  /** Sets all state back to zeros. */
  reset(): void;

  /** The inputs and outputs by buffer name, with their shapes and bytes at these values. */
  tensors(values?: Values): Record<string, Tensor>;

  /**
   * Prepares a run on your own buffers: one for each of `tensors(values)`, with STORAGE usage.
   * A hand-written shader's may need other usages, which the error names.
   * State is the kernel's own, unless you give a buffer for it too.
   */
  bind(buffers: Named<GPUBuffer | GPUBufferBinding>, values?: Values): Call;

  /** Destroys its weights and state, the calls that are left, and the device if `load` opened it. */
  destroy(): void;
}

/** A kernel with its buffers and values. */
export interface Call {
  /**
   * Records the dispatches, as often as you like. Nothing is submitted or read back.
   * A hand-written shader that has a buffer to reset before each run needs a command encoder.
   */
  encode(encoder: GPUCommandEncoder | GPUComputePassEncoder): void;

  /** Frees its temporaries and its uniform buffer. Submit what you encoded first. */
  destroy(): void;
}

export type Named<T> = Readonly<Record<string, T>> | ReadonlyMap<string, T>;

/**
 * Dynamic dims and params. One that is left out keeps the manifest's value.
 * With several sizes, every dim in which they differ must be given.
 */
export type Values = Named<number>;

/** `Float16Array`, if your TypeScript library has it. */
export type Float16 = typeof globalThis extends { Float16Array: { prototype: infer T } }
  ? T
  : never;

export type Output = Float32Array | Float16 | Int32Array | Uint8Array | Int8Array;

export type Input =
  | Output
  | Uint8ClampedArray
  | Int16Array
  | Uint16Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array;

export type DType = "f32" | "f16" | "bf16" | "i32" | "u8" | "i8" | "bool" | "u4";

/** A whole number, a dynamic dim's name, or an operation. `div` rounds down. */
export type Rule =
  | number
  | string
  | { op: "add" | "sub" | "mul" | "div" | "mod" | "min" | "max"; args: [Rule, Rule] };

export interface Manifest {
  format: number;
  spec: string;
  size: string;
  dtype: "f32" | "f16";
  target: string;
  dims: Record<string, number>;
  required_features: string[];
  /** If the shaders use subgroup matrices: their shape, and the threads of a subgroup. */
  subgroup_matrix?: { m: number; n: number; k: number; subgroup_size: number };
  required_limits: Record<string, number>;
  /** What must hold between dynamic dims. */
  conditions?: { value: Rule; at_most: Rule; text: string }[];
  /** Of a model: its safetensors file, from this folder, and the layout that it must have. */
  weights?: { file: string; layout: string };
  buffers: (Tensor | Uniform | Constant)[];
  dispatches: Dispatch[];
}

export interface Tensor {
  name: string;
  /** The name in the spec, where it differs: the output `p` of `p = p - g` is the buffer `p.out`. */
  tensor?: string;
  role: "input" | "output" | "state" | "weight" | "temp";
  dtype: DType;
  /** If it holds codes, whose scales are the buffer `<name>.scales`. */
  quantized?: "q4" | "q8";
  shape: number[];
  /** Padded to a multiple of 16. */
  bytes: number;
  shape_rule?: Rule[];
  bytes_rule?: Rule;
  /** Where the tensor starts, in bytes, if `members` come before it. */
  offset?: number;
  /** These three are what each run must find in the buffer. `copy_of` names an input. */
  start?: "zeros";
  copy_of?: string;
  members?: Member[];
}

/** A hand-written shader's own struct or value. */
export interface Constant {
  name: string;
  role: "constant";
  dtype: "f32";
  shape: [number];
  bytes: number;
  members?: Member[];
}

export interface Member {
  name: string;
  type: "u32" | "i32" | "f32" | "f16";
  offset: number;
  value: number | "Infinity" | "-Infinity";
  /** The param that it holds. */
  param?: string;
}

export interface Uniform {
  name: string;
  role: "uniform";
  dtype: "f32";
  shape: [number];
  bytes: number;
  fields: Field[];
}

/** A dynamic dim, or a param. */
export type Field =
  | { name: string; type: "u32"; offset: number; value: number; min: number; max: number }
  | { name: string; type: "f32"; offset: number; value: number | "Infinity" | "-Infinity" };

export interface Dispatch {
  /** Dispatches with the same code name the same file. */
  file: string;
  entry_point: string;
  workgroups: [number, number, number];
  workgroups_rule?: [Rule, Rule, Rule];
  workgroup_size: [number, number, number];
  workgroup_bytes: number;
  bytes_moved: number;
  /** The pipeline's `constants`. */
  overrides?: Record<string, number>;
  bindings: Binding[];
}

export interface Binding {
  buffer: string;
  access: "read" | "read_write" | "uniform";
  /** Without these, the i-th is binding i of group 0. */
  group?: number;
  binding?: number;
  /** The bytes to bind, if not all. */
  size?: number;
}
