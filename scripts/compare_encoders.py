"""Compares Assay's quantizers with llama.cpp's on a model's weights.

    pip install torch safetensors gguf .
    python scripts/compare_encoders.py model.safetensors libggml-base.so [TYPE ...]

It prints each one's root-mean-square error, relative to the weights. The exit status is 1 if
Assay's is larger, or if the two libraries decode either's bytes to different bits.
"""

import ctypes
import sys

import gguf
import numpy as np
import numpy.typing as npt
from safetensors.torch import load_file

import assay

Floats = npt.NDArray[np.float32]
Bytes = npt.NDArray[np.uint8]

TYPES = ("iq4_nl", "iq4_xs", "mxfp4", "q3_k", "q2_k")
ROW = 256
ROWS_OF_EACH_MATRIX = 64


def sample_weights(path: str) -> Floats:
    matrices = [tensor for _, tensor in sorted(load_file(path).items()) if tensor.ndim == 2]
    starts = [matrix.flatten()[: ROWS_OF_EACH_MATRIX * ROW].float().numpy() for matrix in matrices]
    whole: Floats = np.concatenate([start[: len(start) // ROW * ROW] for start in starts])
    return whole.reshape(-1, ROW)


def address(array: Floats | Bytes) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def ggml_encode(ggml: ctypes.CDLL, name: str, weights: Floats) -> Bytes:
    kind = gguf.GGMLQuantizationType[name.upper()]
    data = np.zeros(gguf.quant_shape_to_byte_shape(weights.shape, kind), np.uint8)
    start, rows, columns = (ctypes.c_int64(count) for count in (0, *weights.shape))
    ggml.ggml_quantize_chunk(int(kind), address(weights), address(data), start, rows, columns, None)
    return data


def ggml_decode(ggml: ctypes.CDLL, name: str, data: Bytes) -> Floats:
    values = np.zeros((len(data), ROW), np.float32)
    decode = getattr(ggml, "dequantize_row_" + name.replace("_k", "_K"))
    decode(address(data), address(values), ctypes.c_int64(values.size))
    return values


def compare(ggml: ctypes.CDLL, name: str, weights: Floats) -> bool:
    theirs = ggml_encode(ggml, name, weights)
    ours = np.frombuffer(assay.quantize(weights, name).tobytes(), np.uint8).reshape(theirs.shape)
    errors, decodes_alike = [], True
    for data in (ours, theirs):
        values = np.zeros_like(weights)
        assay.Device("cpu").copy(assay.view(data.copy(), name, weights.shape), out=values)
        decodes_alike &= values.tobytes() == ggml_decode(ggml, name, data).tobytes()
        errors.append(float(np.linalg.norm(values - weights) / np.linalg.norm(weights)))
    remark = "" if decodes_alike else ", and they decode differently"
    print(f"{name}: Assay {errors[0]:.2%}, llama.cpp {errors[1]:.2%}{remark}")
    return decodes_alike and errors[0] <= errors[1]


def main(model: str, library: str, *names: str) -> int:
    weights, ggml = sample_weights(model), ctypes.CDLL(library)
    verdicts = [compare(ggml, name.lower(), weights) for name in names or TYPES]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
