"""What only Qwen3.5 has: its state across chunks, and the forms that its files take.

These skip unless PyTorch is installed. One also needs llama.cpp's convert_hf_to_gguf.py, whose path
is in $ASSAY_LLAMA_CPP_CONVERTER.
"""

import json
import os
import re
import shutil
import subprocess
import sys

import gguf
import numpy as np
import pytest
from conftest import BUILD
from safetensors.numpy import load_file
from test_architectures import MODELS, PROMPT, make_model
from test_experts import logits_of, refusal, rewritten, rewritten_gguf
from test_quantize import quantize, run
from test_tokenizers import load

torch = pytest.importorskip("torch")

KINDS = ["qwen3_5", "qwen3_5_moe"]
CONVERTER = os.environ.get("ASSAY_LLAMA_CPP_CONVERTER")


@pytest.fixture(scope="module")
def made(folder_of, tmp_path_factory):
    """By kind: a model's folder, and transformers' logits."""
    known = {}
    for name in KINDS:
        tokenizer, *described = MODELS[name]
        folder = tmp_path_factory.mktemp(name) / "model"
        model = make_model(folder, folder_of(tokenizer), *described)
        with torch.no_grad():
            logits = model(torch.tensor([load(folder).encode(PROMPT).ids])).logits
        known[name] = folder, logits[0].numpy()
    return known


@pytest.mark.parametrize("device", ["cpu", "cuda", "webgpu", "metal"])
@pytest.mark.parametrize("name", KINDS)
def test_every_back_end_computes_the_same_across_chunks(name, device, made):
    probe = [BUILD / "assay", "check", "add", "rows=1", "dim=4", "--quick", "--device", device]
    if subprocess.run(probe, capture_output=True).returncode != 0:
        pytest.skip(f"there is no {device} device")
    folder, theirs = made[name]
    assert len(theirs) > 64  # the size of transformers' own chunks
    for chunk in ["1", "7", "24"] if device == "cpu" else ["24"]:
        error = np.abs(logits_of(folder, "--chunk", chunk, device=device) - theirs).max()
        print(f"{name} on {device}, in chunks of {chunk}: {error:.1e}")
        assert error < 1e-4


# ---- Files ----


def change_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    config["text_config"] |= changes
    (folder / "config.json").write_text(json.dumps(config))


def with_draft_layer(folder, target):
    """As published: a copy of a block with attention, and what joins it to the model."""

    def add(tensors):
        block = "model.language_model.layers.3."
        for name in [name for name in tensors if name.startswith(block)]:
            tensors[name.replace(block, "mtp.layers.0.")] = tensors[name].copy()
        tensors["mtp.fc.weight"] = np.ones((128, 256), np.float32)
        for name in ["norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"]:
            tensors[f"mtp.{name}.weight"] = np.ones(128, np.float32)

    published = {"attn_output_gate": True, "output_gate_type": "swish", "mlp_only_layers": []}
    change_config(rewritten(folder, target, add), mtp_num_hidden_layers=1, **published)
    return target


def test_the_weights_for_images_and_drafts_are_passed_over(made, tmp_path):
    folder, _ = made["qwen3_5"]
    assert any(".visual." in name for name in load_file(folder / "model.safetensors"))
    drafting = with_draft_layer(folder, tmp_path / "drafting")
    assert np.array_equal(logits_of(drafting), logits_of(folder))
    assert quantize(drafting, "q4_0").read_bytes() == quantize(folder, "q4_0").read_bytes()


def test_gguf_may_hold_two_matrices_as_one(made, tmp_path):
    def join(tensors):
        for whole, parts in [
            ("attn_qkv_gate", "attn_qkv attn_gate"),
            ("ssm_beta_alpha", "ssm_beta ssm_alpha"),
        ]:
            (upper, kind), (lower, _) = (
                tensors.pop(f"blk.1.{part}.weight") for part in parts.split()
            )
            tensors[f"blk.1.{whole}.weight"] = np.concatenate([upper, lower]), kind

    path = quantize(made["qwen3_5"][0], "q4_0")
    joined = rewritten_gguf(path, tmp_path / "joined.gguf", join)
    assert np.array_equal(logits_of(joined), logits_of(path))
    assert np.array_equal(logits_of(quantize(joined, "q8_0")), logits_of(path))


def test_quantizing_leaves_the_convolution_and_the_decays_exact(made):
    folder, _ = made["qwen3_5"]
    found = {each.name: each for each in gguf.GGUFReader(quantize(folder, "q4_0")).tensors}
    for name in ["ssm_conv1d.weight", "ssm_a", "ssm_dt.bias", "ssm_norm.weight"]:
        assert found[f"blk.0.{name}"].tensor_type.name == "F32"
    assert found["blk.0.ssm_out.weight"].tensor_type.name == "Q4_0"
    ours = logits_of(folder.with_name("q4_0.gguf"))  # whose heads are in another order
    assert np.abs(ours - logits_of(folder, "--quantize", "q4_0")).max() < 1e-4


# The converter knows tokenizers by a hash, and so none that was trained on the spot.
CONVERT = """
import runpy, sys
sys.argv.pop(0)
sys.path[:0] = [sys.argv[0].rpartition("/")[0] + end for end in ["", "/gguf-py"]]
from conversion.base import TextModel
TextModel.get_vocab_base_pre = lambda *_: "qwen35"
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.skipif(not CONVERTER, reason="needs llama.cpp's converter")
@pytest.mark.parametrize("name", KINDS)
def test_what_llama_cpp_converts_is_the_same_model(name, made, tmp_path):
    folder, theirs = made[name]
    path, drafting = tmp_path / "theirs.gguf", with_draft_layer(folder, tmp_path / "drafting")
    run(sys.executable, "-c", CONVERT, CONVERTER, drafting, "--outfile", path, "--outtype", "f32")
    assert any("nextn" in each.name for each in gguf.GGUFReader(path).tensors)
    for each in [path, quantize(path, "f32")]:
        error = np.abs(logits_of(each) - theirs).max()
        print(f"{name}, {each.name}: {error:.1e}")
        assert error < 1e-4


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("output_gate_type", "sigmoid"),
        ("attn_output_gate", False),
        ("hidden_act", "gelu_new"),
        ("layer_types", ["sliding_attention"] * 5),
        ("linear_num_key_heads", 4),
        ("linear_conv_kernel_dim", 9),
        ("linear_value_head_dim", 0),
    ],
)
def test_what_would_change_the_result_is_refused_by_name(key, value, made, tmp_path):
    changed = shutil.copytree(made["qwen3_5"][0], tmp_path / "changed")
    change_config(changed, **{key: value})
    assert key in refusal("run", changed, "--raw", "-p", "a", "--device", "cpu")


# ---- Chat ----


def test_a_second_turn_computes_little_of_the_first(made, tmp_path):
    command = [BUILD / "assay", "run", made["qwen3_5"][0], "--device", "cpu", "--invariant"]
    command += ["-n", "12", "--temperature", "0"]
    turns = f"{PROMPT}\nAnd then?\n".encode()
    done = subprocess.run([*command, "--chat"], input=turns, capture_output=True, check=True)
    first, second = map(int, re.findall(r"(\d+) tokens read", done.stderr.decode()))
    assert second < first / 2
