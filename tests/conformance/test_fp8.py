"""Tiny folders in each published layout of FP8, against transformers on the same weights.

These skip unless PyTorch is installed.
"""

import json
import shutil

import numpy as np
import pytest
import transformers
from conftest import BUILD
from test_architectures import PROMPT, QWEN35, make_model
from test_quantize import run
from test_tokenizers import load

torch = pytest.importorskip("torch")
tensor_files = pytest.importorskip("safetensors.torch")

SIZES = {"num_hidden_layers": 2, "hidden_size": 256, "intermediate_size": 384, "head_dim": 64}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 128}
FLOAT8 = {"type": "float", "num_bits": 8, "symmetric": True}
BLOCKS = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}


def compressed(strategy, inputs, **weights):
    group = {"targets": ["Linear"], "weights": FLOAT8 | {"strategy": strategy} | weights}
    group["input_activations"] = inputs and FLOAT8 | {"dynamic": inputs == "dynamic"}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}}


# The quantization_config; what shares a scale; the scales' name and type; and further scales.
LAYOUTS = {
    "qwen": (BLOCKS | {"activation_scheme": "dynamic"}, "block", "_scale_inv", "bfloat16", []),
    "deepseek": (BLOCKS, "block", "_scale_inv", "float32", []),
    "autofp8": ({"quant_method": "fp8"}, "scalar", "_scale", "float32", ["input", "kv_scale"]),
    "mistral": ({"quant_method": "fp8"}, "scalar", "_scale_inv", "bfloat16", ["activation"]),
    "static": (compressed("tensor", "static"), "one", "_scale", "bfloat16", ["input", "k_scale"]),
    "dynamic": (compressed("channel", "dynamic"), "row", "_scale", "bfloat16", []),
    "weights_alone": (compressed("channel", None), "row", "_scale", "float16", []),
    "compressed_blocks": (
        compressed("block", "dynamic", block_structure=[128, 128]),
        *("block", "_scale", "bfloat16", []),
    ),
    "modelopt": (None, "scalar", "_scale", "float32", ["input", "k_proj.k_scale"]),
    "modelopt_rows": (
        {"quant_method": "modelopt", "quant_algo": "FP8_PER_CHANNEL_PER_TOKEN"},
        *("vector", "_scale", "float32", []),
    ),
    "modelopt_blocks": (
        {"quant_method": "modelopt", "quant_algo": "FP8_PB_WO"},
        *("four_axes", "_scale", "float32", []),
    ),
    "fbgemm": ({"quant_method": "fbgemm_fp8"}, "row", "_scale", "float32", []),
}
INPUT_SCALE = 2**-5


def rounded(matrix, sharing, kind):
    """Its f8_e4m3, its scales as they are stored, and what those stand for."""
    rows, columns = matrix.shape
    by_row = sharing in ("row", "vector")
    size = (128, 128) if sharing in ("block", "four_axes") else (1 if by_row else rows, columns)
    blocks = matrix.reshape(rows // size[0], size[0], columns // size[1], size[1])
    scales = (blocks.abs().amax((1, 3), keepdim=True) / 448).to(getattr(torch, kind))
    values = (blocks / scales.float()).clamp(-448, 448).to(torch.float8_e4m3fn)
    shapes = {"scalar": (), "one": (1,), "vector": (rows,), "four_axes": scales.shape}
    stored = scales.reshape(shapes.get(sharing, scales.shape[::2]))
    return values.reshape_as(matrix), stored, (values.float() * scales.float()).reshape_as(matrix)


def write(folder, tensors, quantization, like):
    shutil.copytree(like, folder)
    tensor_files.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    config |= {"quantization_config": quantization} if quantization else {}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def convert(original, layout, parent):
    """The folder in that layout, and transformers' model with the weights that it stands for."""
    quantization, sharing, suffix, kind, others = LAYOUTS[layout]
    plain = tensor_files.load_file(original / "model.safetensors")
    stored = dict(plain)
    for name in [each for each in plain if each.endswith(("_proj.weight", "_gate.weight"))]:
        stored[name], stored[name + suffix], plain[name] = rounded(plain[name], sharing, kind)
        for other in others:
            if not other.endswith("scale"):
                stored[name.removesuffix("weight") + other + "_scale"] = torch.tensor(INPUT_SCALE)
            elif name.endswith("k_proj.weight"):
                stored[name.removesuffix("k_proj.weight") + other] = torch.tensor(0.02)
    twin = write(parent / "twin", plain, None, original)
    model = transformers.AutoModelForCausalLM.from_pretrained(twin, dtype=torch.float32)
    return write(parent / "fp8", stored, quantization, original), model.eval()


@pytest.fixture(scope="module")
def originals(folder_of, tmp_path_factory):
    parent = tmp_path_factory.mktemp("originals")
    for family, settings in {"qwen3": SIZES, "qwen3_moe": SIZES | EXPERTS}.items():
        make_model(parent / family, folder_of("qwen3"), family, settings)
    return parent


def distance(folder, model, *settings):
    saved = folder.with_name("logits.npy")
    ours = ["--device", "cpu", "kv=f32", "--logits", saved, *settings]
    run(BUILD / "assay", "run", folder, "--raw", "-p", PROMPT, *ours)
    with torch.no_grad():
        theirs = model(torch.tensor([load(folder).encode(PROMPT).ids])).logits[0].numpy()
    return np.linalg.norm(np.load(saved) - theirs, axis=1) / np.linalg.norm(theirs, axis=1)


def assert_same_as_twin(folder, twin, model):
    """For experts, which are rounded again unless they are floats."""
    assert distance(twin, model, "math=exact").max() < 5e-5
    in_f16 = ["math=exact", "--quantize", "f16"]
    assert (distance(folder, model, *in_f16) == distance(twin, model, *in_f16)).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_transformers_computes_the_same(layout, originals, tmp_path):
    folder, model = convert(originals / "qwen3", layout, tmp_path)
    assert distance(folder, model, "math=exact").max() < 1e-5


@pytest.mark.parametrize("layout", ["qwen", "static", "dynamic"])
def test_activations_are_rounded_as_the_folder_means(layout, originals, tmp_path):
    def round_input(name):
        def hook(_, inputs):
            in_groups = layout == "qwen" or name.endswith("down_proj")
            x = inputs[0].unflatten(-1, (-1, 128) if in_groups else (1, -1))
            scale = INPUT_SCALE if layout == "static" else x.abs().amax(-1, keepdim=True) / 448
            return ((x / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * scale).flatten(
                -2
            )

        return hook

    folder, model = convert(originals / "qwen3", layout, tmp_path)
    settings = ["activations=f8_e4m3", "--invariant"]
    assert distance(folder, model, *settings).min() > 0.01
    for name, module in model.named_modules():
        if name.endswith("_proj"):
            module.register_forward_pre_hook(round_input(name))
    # One value that rounds the other way moves every later row, so only the first ones are equal.
    assert distance(folder, model, *settings)[:3].min() < 1e-5


@pytest.mark.parametrize("layout", ["qwen", "static", "modelopt", "fbgemm"])
def test_experts_differ_only_by_their_second_rounding(layout, originals, tmp_path):
    folder, model = convert(originals / "qwen3_moe", layout, tmp_path)
    assert distance(folder, model, "math=exact").max() < 0.02
    assert distance(folder, model, "math=exact", "--quantize", "f16").max() < 0.002


@pytest.mark.parametrize("layout", ["deepseek", "mistral"])
def test_the_scales_of_experts_may_be_stacked_as_transformers_saves_them(
    layout, originals, tmp_path
):
    folder, model = convert(originals / "qwen3_moe", layout, tmp_path)
    stored = tensor_files.load_file(folder / "model.safetensors")
    for owner in ["model.layers.0.mlp.experts", "model.layers.1.mlp.experts"]:
        gate, up, down = (
            torch.stack(
                [
                    torch.atleast_2d(stored.pop(f"{owner}.{expert}.{part}_proj.weight_scale_inv"))
                    for expert in range(EXPERTS["num_experts"])
                ]
            )
            for part in ["gate", "up", "down"]
        )
        stored[f"{owner}.gate_up_proj_scale_inv"] = torch.cat([gate, up], 1)
        stored[f"{owner}.down_proj_scale_inv"] = down
    stacked = write(tmp_path / "stacked", stored, None, folder)
    assert (distance(stacked, model) == distance(folder, model)).all()


def test_the_gate_of_a_shared_expert_may_be_rounded_too(folder_of, tmp_path):
    settings = SIZES | QWEN35 | EXPERTS | {"shared_expert_intermediate_size": 128}
    settings["full_attention_interval"] = 2
    make_model(tmp_path / "original", folder_of("qwen35"), "qwen3_5_moe_text", settings)
    folder, model = convert(tmp_path / "original", "dynamic", tmp_path)
    assert_same_as_twin(folder, tmp_path / "twin", model)


def test_transformers_reads_the_blocks_alike(originals, tmp_path):
    pytest.importorskip("accelerate")
    folder, _ = convert(originals / "qwen3", "deepseek", tmp_path)
    unpacked = transformers.FineGrainedFP8Config(dequantize=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, quantization_config=unpacked
    )
    assert distance(folder, model.eval(), "math=exact").max() < 1e-5
