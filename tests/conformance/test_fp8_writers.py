"""Tiny folders that the makers' own libraries write, against transformers on the same weights.

Each skips unless its library is installed: accelerate, llmcompressor or nvidia-modelopt.
"""

import copy
import re
import shutil
from unittest import mock

import pytest
import transformers
from test_architectures import GEMMA4_SMALL, PROMPT, QWEN35, make_model
from test_fp8 import EXPERTS, SIZES, assert_same_as_twin, distance, write
from test_tokenizers import load

torch = pytest.importorskip("torch")
tensor_files = pytest.importorskip("safetensors.torch")

HYBRID = QWEN35 | {"head_dim": 64, "full_attention_interval": 2, "linear_num_value_heads": 4}
PER_LAYER = {"hidden_size_per_layer_input": 128}
FAMILIES = {
    "llama": {},
    "qwen3": {"tie_word_embeddings": True},
    "phi3": {},
    "qwen3_moe": EXPERTS,
    "qwen3_5_text": HYBRID,
    "qwen3_5_moe_text": HYBRID | EXPERTS | {"shared_expert_intermediate_size": 128},
    "gemma4_text": GEMMA4_SMALL | {"head_dim": 64, "global_head_dim": 64} | PER_LAYER,
}
CACHE = {"type": "float", "num_bits": 8, "strategy": "tensor", "dynamic": False}


def opened(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options).eval()


def by_transformers(original, folder, ids, block):
    narrow = ["lm_head", "in_proj_a", "in_proj_b", "shared_expert_gate"]
    config = transformers.FineGrainedFP8Config("dynamic", block, modules_to_not_convert=narrow)
    quantizer = "transformers.quantizers.quantizer_finegrained_fp8.FineGrainedFP8HfQuantizer"
    with mock.patch(f"{quantizer}.validate_environment"):  # only running the model needs a GPU
        opened(original, quantization_config=config, device_map="cpu").save_pretrained(folder)


def by_llm_compressor(original, folder, ids, scheme):
    library = pytest.importorskip("llmcompressor")
    modifier = pytest.importorskip("llmcompressor.modifiers.quantization").QuantizationModifier
    narrow = ["re:.*in_proj_[ab]$", "re:.*shared_expert_gate$"] if scheme == "FP8_BLOCK" else []
    recipe = modifier(
        targets="Linear",
        scheme=scheme,
        ignore=["lm_head", *narrow],
        kv_cache_scheme=CACHE if scheme == "FP8" else None,
    )
    model = opened(original)
    text = torch.utils.data.DataLoader([{"input_ids": ids[0]}])
    library.oneshot(model=model, recipe=recipe, dataset=text, pipeline="basic")
    model.save_pretrained(folder)


def by_modelopt(original, folder, ids, name):
    library = pytest.importorskip("modelopt.torch.quantization")
    config = copy.deepcopy(getattr(library, name))
    if name == "FP8_DEFAULT_CFG":
        config["quant_cfg"] += library.FP8_KV_CFG["quant_cfg"]
    with torch.no_grad():
        model = library.quantize(opened(original), config, lambda model: model(ids))
        pytest.importorskip("modelopt.torch.export").export_hf_checkpoint(model, export_dir=folder)


WRITERS = {
    "transformers_blocks": (by_transformers, (128, 128)),
    "transformers_tensors": (by_transformers, None),
    "compressor_static": (by_llm_compressor, "FP8"),
    "compressor_dynamic": (by_llm_compressor, "FP8_DYNAMIC"),
    "compressor_blocks": (by_llm_compressor, "FP8_BLOCK"),
    "modelopt_static": (by_modelopt, "FP8_DEFAULT_CFG"),
    "modelopt_rows": (by_modelopt, "FP8_PER_CHANNEL_PER_TOKEN_CFG"),
    "modelopt_blocks": (by_modelopt, "FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG"),
}


def scales_of(name, stored):
    """As a matrix, with one for each block of the weights."""
    for own in [f"{name}_scale", f"{name}_scale_inv"]:
        if own in stored:
            scales = stored[own].float()
            return scales.reshape(len(torch.atleast_1d(scales)), -1)
    owner, expert, part = re.fullmatch(r"(.*)\.(\d+)\.(\w+)_proj.weight", name).groups()
    if part == "down":
        return stored[f"{owner}.down_proj_scale_inv"][int(expert)]
    halves = stored[f"{owner}.gate_up_proj_scale_inv"][int(expert)].chunk(2)
    return halves[-1 if part == "up" else 0]


def multiplied_out(stored):
    plain = {name: each for name, each in stored.items() if "_scale" not in name}
    for name, matrix in plain.items():
        if matrix.dtype == torch.float8_e4m3fn:
            scales = scales_of(name, stored)
            blocks = matrix.float().unflatten(1, (scales.shape[1], -1))
            blocks = blocks.unflatten(0, (len(scales), -1)) * scales[:, None, :, None]
            plain[name] = blocks.reshape_as(matrix)
    return plain


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("writer", WRITERS)
def test_transformers_computes_the_same(writer, family, folder_of, tmp_path):
    pytest.importorskip("accelerate")  # which all three need
    original, folder = tmp_path / "original", tmp_path / "fp8"
    model = make_model(original, folder_of("qwen3"), family, SIZES | FAMILIES[family])
    model.to(torch.bfloat16).save_pretrained(original)
    write_with, setting = WRITERS[writer]
    ids = torch.tensor([load(original).encode(PROMPT).ids])
    write_with(original, folder, ids, setting)
    shutil.copytree(folder_of("qwen3"), folder, dirs_exist_ok=True)

    stored = tensor_files.load_file(folder / "model.safetensors")
    assert any(each.dtype == torch.float8_e4m3fn for each in stored.values())
    twin = write(tmp_path / "twin", multiplied_out(stored), None, original)
    model = opened(twin, dtype=torch.float32)
    if "moe" in family:
        assert_same_as_twin(folder, twin, model)
    else:
        assert distance(folder, model, "math=exact").max() < 5e-5
