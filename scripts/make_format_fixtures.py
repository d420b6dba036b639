"""Writes the fixtures that tie the storage types and file readers to other people's code.

Every byte comes from NumPy, safetensors or gguf, given seeded numbers:

    pip install numpy safetensors gguf
    python scripts/make_format_fixtures.py
"""

import io
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import numpy.typing as npt
import safetensors.numpy

Array = npt.NDArray[Any]
Files = dict[str, bytes]

DATA = Path(__file__).resolve().parent.parent / "tests" / "data"
BLOCK = 32
NUMBER_TYPES = {
    "f16": "f2",
    "f32": "f4",
    "f64": "f8",
    "i8": "i1",
    "i16": "i2",
    "i32": "i4",
    "i64": "i8",
    "u8": "u1",
    "u16": "u2",
    "u32": "u4",
    "u64": "u8",
    "bool": "b1",
}


def npy_bytes(array: Array, version: int = 1) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version=(version, 0))
    return file.getvalue()


def floats_npy(values: Array) -> bytes:
    return npy_bytes(np.ascontiguousarray(values, dtype="<f4"))


def hard_blocks(random: np.random.Generator) -> Array:
    """Blocks on which two quantizers are most likely to disagree, then ordinary ones."""
    steps = np.arange(BLOCK, dtype=np.float64)
    one_value = np.where(steps == 19, 1.0, 0.0)
    q8_ties = np.append(steps[:-1] - 15.5, 127)  # the scale is 1, so every value is a tie
    q4_ties = np.append(steps[:-1] / 2 - 7.5, -8)
    near_ties = np.nextafter(q8_ties.astype(np.float32), np.float32(0))
    near_ties[-1] = 127
    opposite_extremes = np.where(steps % 2 == 0, 3.0, -3.0)  # Q4_0 follows the first of them
    signed = [0 * steps, one_value, q8_ties, q4_ties, near_ties, opposite_extremes, 1 + steps]

    # Scales that f16 rounds to zero, holds as subnormals, holds well, and barely holds.
    magnitudes = [1e-35, 1e-9, 1e-6, 1e-4, 0.02, 0.02, 1, 1, 300, 65504 * 8]
    scaled = [magnitude * random.uniform(-1, 1, BLOCK) for magnitude in magnitudes]
    largest = [65504 * 8 * one_value]
    return np.array(signed + [-block for block in signed] + scaled + largest, dtype=np.float32)


def random_blocks(random: np.random.Generator, kind: gguf.GGMLQuantizationType) -> Array:
    """For the types that Assay encodes by a search: random bytes, with no value infinite."""
    shape = (4, gguf.GGML_QUANT_SIZES[kind][1])
    while True:
        data: Array = random.integers(0, 256, shape, dtype=np.uint8)
        with np.errstate(invalid="ignore", over="ignore"):
            if np.isfinite(gguf.dequantize(data, kind)).all():
                return data


def quantized_files(random: np.random.Generator) -> Files:
    blocks = hard_blocks(random)
    files = {"input.npy": floats_npy(blocks)}
    for name in ("q4_0", "q8_0", "q4_1", "q5_0", "q5_1"):
        kind = gguf.GGMLQuantizationType[name.upper()]
        # The last two blocks are beyond a minimum that is an f16.
        data = gguf.quantize(blocks[:-2] if name.endswith("_1") else blocks, kind)
        files[f"{name}.npy"] = npy_bytes(data)
        files[f"{name}.values.npy"] = floats_npy(gguf.dequantize(data, kind))
    for name in ("q4_k", "q5_k", "q6_k", "mxfp4", "iq4_nl", "iq4_xs", "q2_k", "q3_k"):
        kind = gguf.GGMLQuantizationType[name.upper()]
        data = random_blocks(random, kind)
        files[f"{name}.npy"] = npy_bytes(data)
        files[f"{name}.values.npy"] = floats_npy(gguf.dequantize(data, kind))
    return files


def numbers(random: np.random.Generator, code: str) -> Array:
    """A tensor of shape (2, 3, 4) that, for an integer type, includes both its extremes."""
    dtype = np.dtype(code)
    shape = (2, 3, 4)
    if dtype.kind == "f":
        return random.normal(0, 100, shape).astype(dtype)
    if dtype.kind == "b":
        return random.integers(0, 2, shape).astype(dtype)
    limits = np.iinfo(dtype)
    values: Array = random.integers(limits.min, limits.max, shape, dtype=dtype)
    values[0, 1, :2] = limits.min, limits.max
    return values


def gguf_bytes(tensors: dict[str, tuple[Array, Any]]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.gguf"
        writer = gguf.GGUFWriter(path, "llama")
        writer.add_custom_alignment(128)
        for kind in gguf.GGUFValueType:
            if kind.name not in ("STRING", "ARRAY"):
                writer.add_key_value(kind.name.lower(), 1, kind)
        writer.add_array("strings", ["one", "", "three"])
        writer.add_array("nested", [[1, 2], [3]])
        for name, (data, kind) in tensors.items():
            writer.add_tensor(name, data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path.read_bytes()


def tensor_files(random: np.random.Generator) -> Files:
    """Files whose tensors are named after their types, and TYPE.values.npy for what each holds."""
    files = {}
    arrays = {name: numbers(random, code) for name, code in NUMBER_TYPES.items()}
    for index, (name, array) in enumerate(arrays.items()):
        swapped = np.asfortranarray(array.astype(array.dtype.newbyteorder(">")))
        files[f"{name}.values.npy"] = floats_npy(array)
        files[f"{name}.npy"] = npy_bytes(array)
        files[f"{name}.big_endian.fortran.npy"] = npy_bytes(swapped, version=2 + index % 2)
    files["f32.fortran.npy"] = npy_bytes(np.asfortranarray(arrays["f32"]))
    files["f32.big_endian.npy"] = npy_bytes(arrays["f32"].astype(">f4"))
    files["model.safetensors"] = safetensors.numpy.save(arrays, metadata={"format": "np"})

    plain = ("f16", "f32", "f64", "i8", "i16", "i32", "i64")
    tensors: dict[str, tuple[Array, Any]] = {name: (arrays[name], None) for name in plain}
    for name in ("bf16", "q4_0", "q8_0", "q5_1"):
        kind = gguf.GGMLQuantizationType[name.upper()]
        data = gguf.quantize(random.normal(0, 1, (2, 2 * BLOCK)).astype(np.float32), kind)
        tensors[name] = (data, kind)
        files[f"{name}.values.npy"] = floats_npy(gguf.dequantize(data, kind))
    # It stands for the types that Assay cannot read.
    tensors["tq2_0"] = (np.zeros((1, 66), np.uint8), gguf.GGMLQuantizationType.TQ2_0)
    files["model.gguf"] = gguf_bytes(tensors)

    archive = io.BytesIO()
    np.savez(archive, x=arrays["u8"])
    files["archive.npz"] = archive.getvalue()
    return files


def write_folder(name: str, files: Files) -> None:
    (DATA / name).mkdir(exist_ok=True)
    for file_name, data in files.items():
        (DATA / name / file_name).write_bytes(data)


def main() -> None:
    write_folder("quantized", quantized_files(np.random.default_rng(1)))
    write_folder("files", tensor_files(np.random.default_rng(2)))


if __name__ == "__main__":
    main()
