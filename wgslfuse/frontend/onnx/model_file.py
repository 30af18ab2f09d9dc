"""Reads an ONNX file, and the data files beside it."""

from collections.abc import MutableSequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, ValueInfoProto, numpy_helper

from wgslfuse.support.arrays import Array
from wgslfuse.support.errors import InputError, abridged
from wgslfuse.support.files import real_path

FIRST_OPSET = 11
STANDARD_DOMAINS = ("", "ai.onnx")


@dataclass
class ModelFile:
    path: Path
    proto: ModelProto
    opset: int
    data_files: set[Path] = field(default_factory=set)
    """Those that have been read."""

    @cached_property
    def inputs(self) -> dict[str, ValueInfoProto]:
        """Old files list their weights among them."""
        stored = {tensor.name for tensor in self.proto.graph.initializer}
        return {t.name: t for t in self.proto.graph.input if t.name not in stored}

    def array(self, tensor: TensorProto) -> Array:
        try:
            if tensor.data_location == TensorProto.EXTERNAL:
                tensor = self._with_data(tensor)
            return np.asarray(numpy_helper.to_array(tensor))
        except (ValueError, TypeError, KeyError) as error:
            fault = f"the tensor '{abridged(tensor.name)}' is damaged: {abridged(str(error))}"
            raise InputError(f"{self.path}: {fault}") from None

    def _with_data(self, tensor: TensorProto) -> TensorProto:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = entries["location"], int(entries.get("offset", 0))
        where = f"{self.path}: the tensor '{abridged(tensor.name)}' is in '{abridged(location)}'"
        file = real_path(self.path.parent / location)
        # In a hub's cache, the model and its data are both links, into one other folder.
        folders = real_path(self.path.parent), real_path(self.path).parent
        leaves = Path(location).is_absolute() or ".." in Path(location).parts
        if leaves or not any(map(file.is_relative_to, folders)):
            raise InputError(f"{where}, which is outside the model's folder")
        if not file.is_file():
            raise InputError(f"{where}, which is missing", hint="put that file beside the model")
        size = file.stat().st_size
        length = int(entries["length"]) if "length" in entries else _bytes_of(tensor)
        if not 0 <= offset <= offset + length <= size:
            raise InputError(f"{where} up to byte {offset + length:,}, and that file has {size:,}")
        self.data_files.add(file)
        data = np.fromfile(file, np.uint8, length, offset=offset).tobytes()
        return TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)


def _bytes_of(tensor: TensorProto) -> int:
    itemsize = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
    return int(np.prod(tensor.dims)) * itemsize


def _is_text(message: Any) -> bool:
    """Whether its names are. Protobuf gives bytes for a string that is not UTF-8."""
    for slot in message.DESCRIPTOR.fields:
        if slot.type in (slot.TYPE_STRING, slot.TYPE_MESSAGE) and slot.name != "doc_string":
            value = getattr(message, slot.name)
            is_many = isinstance(value, MutableSequence)
            items = value if is_many else [value] if message.HasField(slot.name) else []
            if any(isinstance(i, bytes) or (slot.message_type and not _is_text(i)) for i in items):
                return False
    return True


def read_model(path: Path) -> ModelFile:
    damaged = InputError(
        f"{path} is not a whole ONNX model",
        hint="it may be cut short, or be a Git LFS pointer: download it again",
    )
    try:
        proto = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise damaged from None
    if not proto.graph.output or not proto.opset_import or not _is_text(proto):
        raise damaged
    versions = (entry.version for entry in proto.opset_import if entry.domain in STANDARD_DOMAINS)
    opset, newest = max(versions, default=FIRST_OPSET), onnx.defs.onnx_opset_version()
    if opset < FIRST_OPSET:
        raise InputError(
            f"{path} has opset {opset}, and import takes {FIRST_OPSET} and later",
            hint="export it again, or convert it with onnx.version_converter",
        )
    if opset > newest:
        raise InputError(
            f"{path} has opset {opset}, and onnx {onnx.__version__} knows them up to {newest}",
            hint="pip install --upgrade onnx",
        )
    if not (model := ModelFile(path, proto, opset)).inputs:
        raise InputError(f"{path} has no inputs, and a spec needs one")
    return model
