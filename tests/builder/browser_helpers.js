// What the scripts of test_browser.py share.
import * as wgslfuse from "./kernels/web/wgslfuse.js";

const uncaptured = [];

// Every buffer that was made and not destroyed.
const alive = new Set();
const { createBuffer } = GPUDevice.prototype;
const { destroy } = GPUBuffer.prototype;
GPUDevice.prototype.createBuffer = function (descriptor) {
  const buffer = createBuffer.call(this, descriptor);
  alive.add(buffer);
  return buffer;
};
GPUBuffer.prototype.destroy = function () {
  alive.delete(this);
  destroy.call(this);
};

async function defaultDevice() {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  device.onuncapturederror = ({ error }) => uncaptured.push(error.message);
  return device;
}

async function fetchArray(url, type) {
  return new globalThis[type](await (await fetch(url)).arrayBuffer());
}

async function base64(array) {
  const reader = new FileReader();
  reader.readAsDataURL(new Blob([array]));
  await new Promise((resolve) => (reader.onload = resolve));
  return reader.result.split(",")[1];
}

async function refusal(work) {
  try {
    await work();
  } catch (error) {
    return `${error.name}: ${error.message}`;
  }
  return "not refused";
}

// A buffer of the caller's own, which is not counted among those alive.
function upload(values, bytes = 16, usage = GPUBufferUsage.STORAGE) {
  usage |= GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const buffer = createBuffer.call(device, { size: bytes, usage });
  device.queue.writeBuffer(buffer, 0, Float32Array.from(values));
  return buffer;
}

async function download(buffer) {
  const usage = GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST;
  const copy = createBuffer.call(device, { size: buffer.size, usage });
  const encoder = device.createCommandEncoder();
  encoder.copyBufferToBuffer(buffer, 0, copy, 0, buffer.size);
  device.queue.submit([encoder.finish()]);
  await copy.mapAsync(GPUMapMode.READ);
  return [...new Float32Array(copy.getMappedRange())];
}

const floats = (...values) => Float32Array.from(values);
globalThis.device = await defaultDevice();

Object.assign(globalThis, wgslfuse, { wgslfuse, uncaptured, alive });
Object.assign(globalThis, { fetchArray, base64, refusal, upload, download, floats });
