"""Writes what transformers computes, in float32, for the tiny models in tests/data/models/.

    pip install torch transformers gguf
    python scripts/make_model_fixtures.py

Their weights follow from their names, here and in tests/support/tiny_models.c alike.
"""

import json
from pathlib import Path

import numpy as np
import numpy.typing as npt
import torch
import transformers

from make_format_fixtures import DATA, floats_npy, write_folder

TOKEN_COUNT = 48
KEPT_ROWS = [0, 20, 47]


def hash_string(string: str) -> int:
    """As in src/base/hash.h, like the next function."""
    value = 0xCBF29CE484222325
    for byte in string.encode() + b"\0":
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return value


def random_bits(seed: int, count: int) -> npt.NDArray[np.uint64]:
    steps = np.arange(1, count + 1, dtype=np.uint64)
    bits = np.uint64(seed) + steps * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)), dtype=np.uint64)


def make_weight(name: str, shape: torch.Size, offsets_norms: bool) -> torch.Tensor:
    """Small multiples of a power of two, which every float type holds exactly."""
    steps = (random_bits(hash_string(name), shape.numel()) % np.uint64(129)).astype(np.float32) - 64
    is_matrix = len(shape) > 1 and shape[0] > 1 and "bias" not in name
    values = steps / (256 if is_matrix else 128)
    if ("norm" in name and not offsets_norms) or name.endswith("layer_scalar"):
        values += 1
    if "linear_attn" in name and "proj" not in name:
        values = steps / 16 - 3 if name.endswith("A_log") else steps / 128 + ("norm" in name)
    return torch.from_numpy(values).reshape(shape)


def make_model(path: Path) -> torch.nn.Module:
    settings = json.loads(path.read_text())
    config = transformers.AutoConfig.for_model(**settings.get("text_config", settings))
    model: torch.nn.Module = transformers.AutoModelForCausalLM.from_config(
        config, dtype=torch.float32, attn_implementation="eager"
    )
    scalars = [each for each in model.named_buffers() if each[0].endswith("layer_scalar")]
    offsets_norms = path.name.startswith(("gemma3", "qwen35"))
    for name, weight in [*model.named_parameters(), *scalars]:
        weight.data = make_weight(name.removeprefix("model."), weight.shape, offsets_norms)
    return model.eval()


def main() -> None:
    tokens = torch.tensor([(random_bits(1, TOKEN_COUNT) % np.uint64(96)).tolist()])
    files = {}
    for path in sorted((DATA / "models").glob("*.json")):
        with torch.no_grad():
            model = make_model(path)  # under LongRoPE, a row depends on how long the text is
            logits = torch.stack([model(tokens[:, : row + 1]).logits[0, -1] for row in KEPT_ROWS])
        files[f"{path.stem}.npy"] = floats_npy(logits.numpy())
    write_folder("logits", files)


if __name__ == "__main__":
    main()
