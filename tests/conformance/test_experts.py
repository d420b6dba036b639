"""Tiny random models with experts against transformers, on every back end, and against llama.cpp.

These skip unless PyTorch is installed, and in part unless llama.cpp's programs are on the PATH.
"""

import json
import math
import subprocess

import gguf
import numpy as np
import pytest
from conftest import BUILD
from safetensors.numpy import load_file, save_file
from test_architectures import PROMPT, make_model
from test_quantize import needs_llama_cpp, quantize, run
from test_tokenizers import load

torch = pytest.importorskip("torch")

QWEN = {"num_hidden_layers": 3, "head_dim": 32, "num_experts": 12, "num_experts_per_tok": 3}
QWEN |= {"moe_intermediate_size": 64, "norm_topk_prob": True}
GPT_OSS = {"num_hidden_layers": 3, "head_dim": 32, "num_local_experts": 6, "sliding_window": 8}
GPT_OSS |= {"num_experts_per_tok": 2}

# llama.cpp ends YaRN's ramp on whole pairs, and gpt-oss does not. With this base it ends on one.
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
YARN |= {"truncate": False, "rope_theta": (128 / (2 * math.pi)) ** (16 / 4.99999)}

# The tokenizer, the model_type and the settings.
MODELS = {
    "qwen3_moe": ("qwen3", "qwen3_moe", QWEN),
    "gpt_oss": ("gpt-4o", "gpt_oss", GPT_OSS | {"max_position_embeddings": 131072}),
    "gpt_oss_whole_pairs": ("gpt-4o", "gpt_oss", GPT_OSS | {"rope_parameters": YARN}),
}
# What GGUF cannot say.
FOLDERS = {
    "norm_topk_prob": ("qwen3", "qwen3_moe", QWEN | {"norm_topk_prob": False}),
    "sliding": ("qwen3", "qwen3_moe", QWEN | {"use_sliding_window": True, "sliding_window": 8}),
    "swiglu_limit": ("gpt-4o", "gpt_oss", GPT_OSS | {"swiglu_alpha": 0.5, "swiglu_limit": 0.75}),
}


@pytest.fixture(scope="module")
def made(folder_of, tmp_path_factory):
    """A model's folder, and transformers' logits."""
    known = {}

    def find_or_make(name):
        if name not in known:
            tokenizer, *described = (MODELS | FOLDERS)[name]
            folder = tmp_path_factory.mktemp(name) / "model"
            model = make_model(folder, folder_of(tokenizer), *described)
            with torch.no_grad():
                logits = model(torch.tensor([load(folder).encode(PROMPT).ids])).logits
            known[name] = folder, logits[0].numpy()
        return known[name]

    return find_or_make


def logits_of(path, *settings, device="cpu"):
    saved = path.with_name("logits.npy")
    exact = ["--device", device, "math=exact", "kv=f32", "--logits", saved, *settings]
    run(BUILD / "assay", "run", path, "--raw", "-p", PROMPT, *exact)
    return np.load(saved)


def refusal(*command):
    done = subprocess.run([BUILD / "assay", *command], capture_output=True, text=True)
    assert done.returncode != 0
    return done.stderr


@pytest.mark.parametrize("name", MODELS | FOLDERS)
def test_transformers_computes_the_same(name, made):
    folder, theirs = made(name)
    assert len(theirs) > 64
    paths = [folder, quantize(folder, "f32")] if name in MODELS else [folder]
    for path in paths:
        for chunk in [1, 24, 512]:
            assert np.abs(logits_of(path, "--chunk", str(chunk)) - theirs).max() < 1e-4
    if name in FOLDERS:
        assert name in refusal("quantize", folder, folder.with_name("no.gguf"), "f32")


@pytest.mark.parametrize("device", ["cuda", "webgpu", "metal"])
@pytest.mark.parametrize("name", ["qwen3_moe", "gpt_oss"])
def test_every_back_end_computes_the_same(name, device, made):
    probe = [BUILD / "assay", "check", "add", "rows=1", "dim=4", "--quick", "--device", device]
    if subprocess.run(probe, capture_output=True).returncode != 0:
        pytest.skip(f"there is no {device} device")
    folder, theirs = made(name)
    error = np.abs(logits_of(folder, "--chunk", "24", device=device) - theirs).max()
    print(f"{name} on {device}: {error:.1e}")
    assert error < 1e-4


@needs_llama_cpp
@pytest.mark.parametrize("name", ["qwen3_moe", "gpt_oss_whole_pairs"])
def test_llama_cpp_computes_the_same(name, made, tmp_path):
    path = quantize(made(name)[0], "f32")
    exact = ["-t", "1", "-c", "256", "-fa", "off", "-ctk", "f32", "-ctv", "f32"]
    saving = ["--save-logits", "--logits-output-dir", tmp_path]
    run("llama-debug", "-m", path, "-p", PROMPT, *exact, *saving)
    theirs = np.fromfile(tmp_path / "llamacpp-f32.bin", np.float32)
    error = np.abs(theirs - logits_of(path)[-1]).max()
    print(f"{name}: {error:.1e}")
    assert error < 1e-3


# ---- Layouts ----


def rewritten(folder, target, change):
    """A copy of the folder, whose tensors went through `change`."""
    target.mkdir()
    for file in folder.iterdir():
        (target / file.name).write_bytes(file.read_bytes())
    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file(tensors, target / "model.safetensors")
    return target


def stack_experts(tensors):
    def stacked(owner, part):
        count = QWEN["num_experts"]
        return np.stack([tensors.pop(f"{owner}.{i}.{part}_proj.weight") for i in range(count)])

    for layer in range(QWEN["num_hidden_layers"]):
        owner = f"model.layers.{layer}.mlp.experts"
        halves = [stacked(owner, "gate"), stacked(owner, "up")]
        tensors[f"{owner}.gate_up_proj"] = np.concatenate(halves, 1)
        tensors[f"{owner}.down_proj"] = stacked(owner, "down")


def test_stacked_experts_are_the_same_model(made, tmp_path):
    folder, _ = made("qwen3_moe")
    stacked = rewritten(folder, tmp_path / "stacked", stack_experts)
    config = json.loads((stacked / "config.json").read_text())
    config["num_experts"] = config.pop("num_local_experts")  # as published files have it
    (stacked / "config.json").write_text(json.dumps(config))
    assert np.array_equal(logits_of(stacked), logits_of(folder))
    assert quantize(stacked, "q4_0").read_bytes() == quantize(folder, "q4_0").read_bytes()


def rewritten_gguf(path, target, change):
    reader = gguf.GGUFReader(path)
    writer = gguf.GGUFWriter(target, reader.fields["general.architecture"].contents())
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            writer.add_key_value(name, field.contents(), *field.types)
    tensors = {each.name: (each.data, each.tensor_type) for each in reader.tensors}
    change(tensors)
    for name, (data, kind) in tensors.items():
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target


def test_gguf_may_hold_gate_and_up_together(made, tmp_path):
    def join(tensors):
        gate, kind = tensors.pop("blk.1.ffn_gate_exps.weight")
        up, _ = tensors.pop("blk.1.ffn_up_exps.weight")
        tensors["blk.1.ffn_gate_up_exps.weight"] = np.concatenate([gate, up], 1), kind

    path = quantize(made("qwen3_moe")[0], "q4_0")
    joined = rewritten_gguf(path, tmp_path / "joined.gguf", join)
    assert np.array_equal(logits_of(joined), logits_of(path))


def test_quantizing_rounds_the_experts_and_not_the_router(made):
    folder, _ = made("qwen3_moe")
    found = {each.name: each for each in gguf.GGUFReader(quantize(folder, "q4_0")).tensors}
    stored = load_file(folder / "model.safetensors")
    router = found["blk.2.ffn_gate_inp.weight"].data
    assert np.array_equal(router, stored["model.layers.2.mlp.gate.weight"])
    for part in ["gate", "up", "down"]:
        values = stored[f"model.layers.2.mlp.experts.7.{part}_proj.weight"]
        wanted = gguf.quantize(values, gguf.GGMLQuantizationType.Q4_0)
        assert np.array_equal(found[f"blk.2.ffn_{part}_exps.weight"].data[7], wanted)
    assert np.array_equal(
        logits_of(folder, "--quantize", "q4_0"), logits_of(folder.with_name("q4_0.gguf"))
    )


FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], np.float32)


def test_gpt_oss_is_read_in_mxfp4_as_it_is_published(made, tmp_path):
    def draw_experts(tensors, as_floats):
        random = np.random.default_rng(0)
        for name in sorted(name for name in tensors if name.endswith("_proj")):
            experts, columns, rows = tensors.pop(name).shape
            codes = random.integers(0, 16, (experts, rows, columns // 32, 32), np.uint8)
            scales = random.integers(120, 124, codes.shape[:-1], np.uint8)
            if as_floats:
                values = np.ldexp(FP4[codes], scales[..., None].astype(int) - 127)
                tensors[name] = values.reshape(experts, rows, columns).swapaxes(1, 2).copy()
            else:
                tensors[name + "_blocks"] = codes[..., ::2] | codes[..., 1::2] << 4
                tensors[name + "_scales"] = scales

    folder, _ = made("gpt_oss")
    plain = rewritten(folder, tmp_path / "plain", lambda all: draw_experts(all, True))
    packed = rewritten(folder, tmp_path / "packed", lambda all: draw_experts(all, False))
    config = json.loads((packed / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "mxfp4"}
    (packed / "config.json").write_text(json.dumps(config))
    assert np.abs(logits_of(packed) - logits_of(plain)).max() < 1e-4
    for kind in ["mxfp4", "q8_0"]:
        found = {each.name: each for each in gguf.GGUFReader(quantize(packed, kind)).tensors}
        assert found["blk.1.ffn_up_exps.weight"].tensor_type.name == "MXFP4"
        assert found["blk.1.attn_q.weight"].tensor_type.name == "Q8_0"


ONE = "model.layers.1.mlp.experts.5.up_proj.weight"
STACK = "model.layers.1.mlp.experts.gate_up_proj"
DAMAGES = {
    "lacks tensor layers.1.mlp.experts.5.up_proj.weight": lambda all: all.pop(ONE),
    "experts.12.up_proj.weight has no place": lambda all: all.update(
        {ONE.replace(".5.", ".12."): all[ONE]}
    ),
    "is [8, 128], but the settings make it [64, 128]": lambda all: all.update({ONE: all[ONE][:8]}),
    "is f16, but": lambda all: all.update({ONE: all[ONE].astype(np.float16)}),
    "twice": lambda all: all.update({STACK: np.zeros((12, 128, 128), np.float32)}),
}


@pytest.mark.parametrize("cause", DAMAGES)
def test_experts_that_do_not_fit_are_refused(cause, made, tmp_path):
    damaged = rewritten(made("qwen3_moe")[0], tmp_path / "damaged", DAMAGES[cause])
    assert cause in refusal("run", damaged, "--raw", "-p", "a", "--device", "cpu")
