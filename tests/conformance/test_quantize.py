"""What `assay quantize` writes must mean to others what the folder meant.

The tests that need llama.cpp skip unless its programs are on the PATH.
"""

import json
import shutil
import subprocess

import gguf
import numpy as np
import pytest
from conftest import BUILD, ask
from safetensors.numpy import save_file
from test_tokenizers import BEGIN, assert_same_ids, load, texts_for

needs_llama_cpp = pytest.mark.skipif(not shutil.which("llama-debug"), reason="needs llama.cpp")

SIZES = {"num_hidden_layers": 7, "hidden_size": 64, "intermediate_size": 256, "head_dim": 32}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 32}
LLAMA3_ROPE |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
GEMMA3 = {"model_type": "gemma3_text", "sliding_window": 8, "query_pre_attn_scalar": 20}
GEMMA3 |= {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "tie_word_embeddings": True}

# Each has the tokenizer of the same name.
MODELS = {
    "llama2": {"model_type": "llama"},
    "llama3": {"model_type": "llama", "rope_theta": 500.0, "rope_scaling": LLAMA3_ROPE},
    "qwen2": {"model_type": "qwen2", "hidden_size": 128, "tie_word_embeddings": True},
    "qwen3": {"model_type": "qwen3", "rope_theta": 1e6},
    "gemma3": GEMMA3,
}


def shapes_of(config):
    family, dim, wide = config["model_type"], config["hidden_size"], config["intermediate_size"]
    rows = {"q": 128, "k": 64, "v": 64}
    layer = {f"self_attn.{name}_proj.weight": (count, dim) for name, count in rows.items()}
    layer |= {"self_attn.o_proj.weight": (dim, 128), "mlp.down_proj.weight": (dim, wide)}
    layer |= {f"mlp.{name}_proj.weight": (wide, dim) for name in ["gate", "up"]}
    norms = ["input", "post_attention"]
    norms += ["pre_feedforward", "post_feedforward"] * (family == "gemma3_text")
    layer |= {f"{name}_layernorm.weight": (dim,) for name in norms}
    if family == "qwen2":
        layer |= {f"self_attn.{name}_proj.bias": (count,) for name, count in rows.items()}
    if family in ("qwen3", "gemma3_text"):
        layer |= {f"self_attn.{name}_norm.weight": (32,) for name in "qk"}
    layers = range(config["num_hidden_layers"])
    shapes = {f"model.layers.{i}.{name}": shape for i in layers for name, shape in layer.items()}
    table = (config["vocab_size"], dim)
    shapes |= {"model.embed_tokens.weight": table, "model.norm.weight": (dim,)}
    return shapes if config.get("tie_word_embeddings") else shapes | {"lm_head.weight": table}


def make_model(folder, tokenizer_folder, settings):
    """Random weights, with more rows than tokens, as published models have."""
    folder.mkdir()
    for file in tokenizer_folder.iterdir():
        if file.name.startswith(("tokenizer", "chat_template")):
            shutil.copy(file, folder)
    config = SIZES | settings | {"vocab_size": load(folder).get_vocab_size() + 5}
    (folder / "config.json").write_text(json.dumps(config))
    draw = np.random.default_rng(0)
    weights = {}
    for name, shape in shapes_of(config).items():
        values = draw.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)
        weights[name] = values + ("norm" in name and config["model_type"] != "gemma3_text")
    save_file(weights, folder / "model.safetensors")
    return weights


def run(*command):
    done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
    return done.stdout.decode(errors="replace")


def quantize(folder, type):
    path = folder.with_name(f"{type}.gguf")
    run(BUILD / "assay", "quantize", folder, path, type)
    return path


@pytest.fixture
def tokenizer_gguf(folder, tmp_path):
    if "metaspace" in folder.name:
        pytest.skip("GGUF cannot say that only a text's start gets a space")
    make_model(tmp_path / "model", folder, {"model_type": "llama", "num_hidden_layers": 1})
    return quantize(tmp_path / "model", "q8_0")


def test_the_tokenizer_is_the_same(folder, tokenizer_gguf):
    tokenizer = load(folder)
    texts = texts_for(tokenizer, 50_000)
    assert_same_ids(tokenizer, tokenizer_gguf, texts)
    chat = {"turns": [[0, " Hi "], [1, "<think>Hm</think>\nYes"], [0, "<|im_end|>"]]}
    requests = [{}, chat, *({"ids": tokenizer.encode(text).ids} for text in texts)]
    assert ask(tokenizer_gguf, requests) == ask(folder, requests)


@pytest.mark.parametrize("type", ["f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0"])
def test_the_bytes_are_those_of_the_gguf_package(type, folder_of, tmp_path):
    weights = make_model(tmp_path / "model", folder_of("llama2"), MODELS["llama2"])
    found = {
        each.name: each for each in gguf.GGUFReader(quantize(tmp_path / "model", type)).tensors
    }
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, SIZES["num_hidden_layers"])
    for name, values in weights.items():
        if "q_proj" in name or "k_proj" in name:
            values = values.reshape(-1, 2, 16, 64).swapaxes(1, 2).reshape(values.shape)
        is_output = name == "lm_head.weight" and type[0] == "q"
        wanted = "f32" if values.ndim == 1 else "q8_0" if is_output else type
        tensor = found.pop(names.get_name(name, [".weight"]))
        assert tensor.tensor_type.name == wanted.upper()
        assert tensor.data.tobytes() == gguf.quantize(values, tensor.tensor_type).tobytes(), name
    assert not found


@needs_llama_cpp
def test_llama_cpp_tokenizes_the_same(folder, tokenizer_gguf, tmp_path):
    # llama.cpp applies no NFC, has its own way with bytes that a vocabulary lacks, and lets merges
    # by score arrive at a control token or a byte.
    tokenizer = load(folder)
    text = texts_for(tokenizer, 20_000)[0]
    text = "".join(each for each in text if each.isprintable() or each in "\t\n\r")
    text = text.replace("<s>", "<s").replace("<0x41>", "<0x")
    if "p{Lu}" in repr(tokenizer.pre_tokenizer):  # it knows the case of no other letters
        text = text.encode("ascii", "ignore").decode()
    if "NFC" in repr(tokenizer.normalizer):
        text = tokenizer.normalizer.normalize_str(text)
    (tmp_path / "text").write_bytes(text.encode())
    options = ["--ids", "--no-escape", "--no-parse-special", "--log-disable"]
    theirs = json.loads(
        run("llama-tokenize", "-m", tokenizer_gguf, "-f", tmp_path / "text", *options)
    )
    assert [theirs] == ask(folder, [{"text": text, "flags": BEGIN}])


# The logits have a deviation of 1, and the error is their mean distance.
@needs_llama_cpp
@pytest.mark.parametrize(("type", "most_error"), [("f32", 2e-3), ("q8_0", 0.1), ("q4_k", 0.4)])
@pytest.mark.parametrize("name", MODELS)
def test_llama_cpp_computes_the_same(name, type, most_error, folder_of, tmp_path):
    folder = tmp_path / "model"
    make_model(folder, folder_of(name), MODELS[name])
    prompt = " ".join(str(number**3) for number in range(25))
    exact = ["--device", "cpu", "math=exact", "kv=f32", "--logits", tmp_path / "logits.npy"]
    run(BUILD / "assay", "run", folder, "--raw", "-p", prompt, *exact)
    exact = ["-t", "1", "-fa", "off", "-ctk", "f32", "-ctv", "f32"]
    saving = ["--save-logits", "--logits-output-dir", tmp_path]
    run("llama-debug", "-m", quantize(folder, type), "-p", prompt, *exact, *saving)
    theirs = np.fromfile(tmp_path / f"llamacpp-{type}.bin", np.float32)
    error = np.abs(theirs - np.load(tmp_path / "logits.npy")[-1]).mean()
    print(f"{name} in {type}: {error:.1e}")
    assert error < most_error
