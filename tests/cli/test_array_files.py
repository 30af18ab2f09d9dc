"""The .npy and .npz files that `run` takes."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

from wgslfuse import InputError
from wgslfuse.cli.array_files import read_inputs

KINDS = ["?", *(order + kind for order in "<>" for kind in "efdgbhiqBHIQ")]


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def header(shape, dtype="<f4"):
    stream = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, fields)
    return stream.getvalue()


def npz(members, compression=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return stream.getvalue()


def read(folder, data, prefix="x="):
    (folder / "file").write_bytes(data)
    return read_inputs([f"{prefix}{folder / 'file'}"])


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_every_real_type_in_either_order(cli, dtype):
    Path("s.yaml").write_text("inputs: {x: [2, 3]}\nops: [x + 1]")
    for kind in KINDS:
        values = np.array([[0, 1, 1], [0, 100, 7]]).astype(kind, order="F")
        np.save("x.npy", values)
        cli("run", "s.yaml", "--input", "x=x.npy", "--dtype", dtype, "--out", "y.npz")
        with np.load("y.npz") as outputs:
            assert outputs["out"].tolist() == (values.astype(int) + 1).tolist(), kind


@pytest.mark.parametrize(
    ("values", "dtype", "warning"),
    [
        (np.array([1e5, -1e5, -np.inf]), "f16", "2 values do not fit f16, and become ±65504"),
        (np.array([65535, 65504, 0], ">u2"), "f16", "1 values do not fit f16, and become ±65504"),
        (np.array([1e39, 1e38, np.nan]), "f32", "1 values do not fit f32, and become ±inf"),
        (np.array([65504, -np.inf, 1e-30]), "f16", None),
    ],
)
def test_values_that_do_not_fit_get_a_warning(cli, values, dtype, warning):
    Path("s.yaml").write_text("inputs: {x: [3]}\nops: [neg]")
    np.save("x.npy", values)
    errors = cli("run", "s.yaml", "--input", "x=x.npy", "--dtype", dtype, "--out", "y.npz").stderr
    assert errors == (f"warning: input 'x': {warning}\n" if warning else "")


def test_only_the_array_that_is_named_is_read(tmp_path):
    data = npz({"x.npy": npy([1, 2]), "settings.npy": npy(np.array([{}]))})
    assert read(tmp_path, data)["x"].tolist() == [1, 2]


def test_an_archive_made_by_macos(tmp_path):
    data = npz({"x.npy": npy([1, 2]), "__MACOSX/._x.npy": b"\0"})
    assert list(read(tmp_path, data, prefix="")) == ["x"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (npy(np.array([{}])), "pickles are never read"),
        (npy(np.array(["a"])), "must hold real numbers"),
        (header((1 << 40, 1 << 40)), "at most 2,147,483,648 elements"),
        (header((1 << 30,)) + bytes(4), "it has 4 of 4,294,967,296 bytes"),
        (header((-1,)) + bytes(4), "negative extent"),
        (header((1,), "<V2000000000"), "must hold real numbers"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}", "array header"),
        (b"import os", r"not a \.npy"),
    ],
    ids=range(8),
)
def test_a_bad_array_is_refused_alone_or_in_an_archive(tmp_path, data, cause):
    for file in (data, npz({"x.npy": data})):
        with pytest.raises(InputError, match=cause):
            read(tmp_path, file)


@pytest.mark.filterwarnings("ignore")  # NumPy warns of headers in old forms.
@pytest.mark.parametrize("compression", [None, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_damage_to_any_byte_gives_an_array_or_an_input_error(tmp_path, compression):
    data = npy(np.ones((2, 3)))
    data = npz({"x.npy": data}, compression) if compression else data
    refused = 0
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x15]) + data[at + 1 :]):
            try:
                assert isinstance(read(tmp_path, damaged)["x"], np.ndarray)
            except InputError:
                refused += 1
    assert refused > len(data)
