"""A tiny random model of each architecture against transformers, and as GGUF against llama.cpp.

These skip unless PyTorch is installed, and in part unless llama.cpp's programs are on the PATH.
"""

import copy
import shutil

import numpy as np
import pytest
import transformers
from conftest import BUILD
from test_quantize import needs_llama_cpp, quantize, run
from test_tokenizers import load

torch = pytest.importorskip("torch")

SIZES = {"num_hidden_layers": 5, "hidden_size": 128, "intermediate_size": 96, "pad_token_id": 0}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 512}
SIZES |= {"bos_token_id": 1, "eos_token_id": 2, "rms_norm_eps": 1e-3}
BIASES = {"attention_bias": True, "mlp_bias": True}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
MULTIPLIERS = {"embedding_multiplier": 12.0, "attention_multiplier": 0.11}
MULTIPLIERS |= {"residual_multiplier": 0.22, "logits_scaling": 3.0}
SECTIONS = {"rope_type": "default", "mrope_section": [6, 5, 5], "mrope_interleaved": True}
VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
VISION |= {"out_hidden_size": 128, "deepstack_visual_indexes": [0], "num_position_embeddings": 4}

GEMMA4 = {"head_dim": 16, "global_head_dim": 32, "sliding_window": 8, "num_hidden_layers": 6}
GEMMA4 |= {"layer_types": ["sliding_attention", "sliding_attention", "full_attention"] * 2}
GEMMA4 |= {"final_logit_softcapping": 5.0, "hidden_size_per_layer_input": 0}
GEMMA4_SMALL = GEMMA4 | {"hidden_size_per_layer_input": 32, "num_kv_shared_layers": 3}
GEMMA4_LARGE = GEMMA4 | {"attention_k_eq_v": True, "num_global_key_value_heads": 1}
GEMMA4_EXPERTS = {"enable_moe_block": True, "num_experts": 12, "top_k_experts": 3}
GEMMA4_EXPERTS |= {"moe_intermediate_size": 32}
ENCODER = {"num_hidden_layers": 1, "hidden_size": 16, "num_attention_heads": 2}
EYES = ENCODER | {"intermediate_size": 16, "num_key_value_heads": 2, "position_embedding_size": 4}
GEMMA4_SENSES = {
    "gemma4": {"vision_config": EYES, "audio_config": ENCODER | {"output_proj_dims": 16}},
    "gemma4_unified": {
        "vision_config": {"mm_embed_dim": 16, "output_proj_dims": 16, "patch_size": 2},
        "audio_config": {},
    },
}
# A random q and k may be all but orthogonal, and the gated norm then magnifies their rounding: with
# an eps of 1e-6, transformers is 1e-4 from itself in float64. But llama.cpp also adds eps to their
# lengths, so it cannot be large.
QWEN35 = {"head_dim": 32, "rms_norm_eps": 2e-4, "linear_num_key_heads": 2}
QWEN35 |= {"linear_num_value_heads": 6, "linear_key_head_dim": 32, "linear_value_head_dim": 32}
QWEN35_MOE = QWEN35 | {"num_experts": 12, "num_experts_per_tok": 3, "moe_intermediate_size": 64}
QWEN35_MOE |= {"shared_expert_intermediate_size": 32}
QWEN35_SMALL = QWEN35 | {"linear_num_value_heads": 2, "tie_word_embeddings": True}


def long_rope(pairs, original):
    factors = {"short_factor": [1 + i / 9 for i in range(pairs)]}
    factors |= {"long_factor": [1.5 + i for i in range(pairs)], "type": "longrope"}
    return {"rope_scaling": factors, "original_max_position_embeddings": original}


# The tokenizer, the model_type and the settings.
MODELS = {
    "mistral": ("tekken", "mistral", {"sliding_window": None, "head_dim": 16}),
    "phi3_short": ("llama2", "phi3", long_rope(16, 256)),
    "phi3_long": ("llama2", "phi3", long_rope(16, 32)),
    "phi4": ("dbrx", "phi3", {}),
    "phi4_mini": ("gpt-4o", "phi3", long_rope(12, 256) | {"partial_rotary_factor": 0.75}),
    "smollm3": ("llama3", "smollm3", {}),
    "granite": ("qwen2", "granite", MULTIPLIERS | {"tie_word_embeddings": True}),
    "qwen3_vl": ("qwen3", "qwen3_vl", {"head_dim": 32, "rope_scaling": SECTIONS}),
    "qwen3_5": ("qwen35", "qwen3_5", QWEN35),
    "qwen3_5_moe": ("qwen35", "qwen3_5_moe", QWEN35_MOE),
    "qwen3_5_text": ("qwen35", "qwen3_5_text", QWEN35_SMALL | {"full_attention_interval": 2}),
    "qwen3_5_yarn": ("qwen35", "qwen3_5_moe_text", QWEN35_MOE | {"rope_scaling": YARN}),
    "llama_with_biases": ("llama3", "llama", BIASES),
    "gemma4_e2b": ("gemma4", "gemma4_text", GEMMA4_SMALL | {"use_double_wide_mlp": True}),
    "gemma4_e4b": ("gemma4", "gemma4", GEMMA4_SMALL),
    "gemma4_12b": ("gemma4", "gemma4_unified", GEMMA4_LARGE),
    "gemma4_26b_a4b": ("gemma4", "gemma4", GEMMA4_LARGE | GEMMA4_EXPERTS),
    "gemma4_31b": ("gemma4", "gemma4_text", GEMMA4_LARGE | {"final_logit_softcapping": None}),
    "yarn": ("qwen3", "qwen3", {"head_dim": 32, "rope_scaling": YARN}),
    "yarn_with_gain": ("llama3", "llama", {"rope_scaling": YARN | {"attention_factor": 1.5}}),
}
# What GGUF cannot say, or llama.cpp does not follow.
FOLDERS = {
    "mistral_window": ("llama2", "mistral", {"sliding_window": 8}),
    "phi3_window": ("llama2", "phi3", {"sliding_window": 8}),
    "smollm3_window": ("llama3", "smollm3", {"sliding_window": 8, "use_sliding_window": True}),
    "smollm3_listed": ("llama3", "smollm3", BIASES | {"no_rope_layers": [0, 1, 1, 0, 1]}),
    "yarn_tuned": (
        "qwen2",
        "qwen2",
        {
            "rope_scaling": YARN
            | {"beta_fast": 8, "truncate": False, "mscale": 2, "mscale_all_dim": 1}
        },
    ),
}
PROMPT = " ".join(str(number**3) for number in range(25))


def make_model(folder, tokenizer_folder, family, settings):
    settings = copy.deepcopy(settings)  # transformers adds to the dicts that it is given
    settings = SIZES | settings | {"vocab_size": load(tokenizer_folder).get_vocab_size()}
    kind = transformers.AutoModelForCausalLM
    if family in ("qwen3_vl", "qwen3_5", "qwen3_5_moe"):
        kind = transformers.AutoModelForImageTextToText
        settings = {"text_config": settings, "vision_config": VISION}
    if family.startswith("gemma4"):
        settings["vocab_size_per_layer_input"] = settings["vocab_size"]
    if family in GEMMA4_SENSES:
        kind = transformers.AutoModelForImageTextToText
        settings = {"text_config": settings, **GEMMA4_SENSES[family]}
    model = kind.from_config(transformers.AutoConfig.for_model(family, **settings))
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        is_factor = "norm" in name or name.endswith(("router.scale", "per_expert_scale"))
        weight.data = torch.randn(weight.shape) / weight.shape[-1] ** 0.5 + is_factor
        if family.startswith("qwen3_5") and "norm" in name and "linear_attn" not in name:
            weight.data -= 1  # which the model adds
        if name.endswith("A_log"):  # so that some heads remember the whole prompt
            weight.data = torch.linspace(-6, 1, len(weight))
    for name, buffer in model.named_buffers():
        if name.endswith("layer_scalar"):
            buffer.uniform_(0.5, 1.5)
    model.save_pretrained(folder)
    shutil.copytree(tokenizer_folder, folder, dirs_exist_ok=True)
    return model.eval()


def our_logits(path):
    exact = ["--device", "cpu", "math=exact", "kv=f32", "--logits", path.with_name("logits.npy")]
    run(BUILD / "assay", "run", path, "--raw", "-p", PROMPT, *exact)
    return np.load(path.with_name("logits.npy"))


@pytest.mark.parametrize("name", MODELS | FOLDERS)
def test_transformers_computes_the_same(name, folder_of, tmp_path):
    tokenizer, *described = (MODELS | FOLDERS)[name]
    folder = tmp_path / "model"
    model = make_model(folder, folder_of(tokenizer), *described)
    with torch.no_grad():
        theirs = model(torch.tensor([load(folder).encode(PROMPT).ids])).logits[0].numpy()
    assert 32 < len(theirs) < 256
    paths = [folder, quantize(folder, "f32")] if name in MODELS else [folder]
    error = max(np.abs(our_logits(path) - theirs).max() for path in paths)
    print(f"{name}: {error:.1e}")
    assert error < 1e-4


# llama.cpp chooses LongRoPE's factors by the size of its context, and we by that of the text.
@needs_llama_cpp
@pytest.mark.parametrize("name", MODELS)
def test_llama_cpp_computes_the_same(name, folder_of, tmp_path):
    tokenizer, *described = MODELS[name]
    make_model(tmp_path / "model", folder_of(tokenizer), *described)
    path = quantize(tmp_path / "model", "f32")
    exact = ["-t", "1", "-c", "256", "-fa", "off", "-ctk", "f32", "-ctv", "f32"]
    saving = ["--save-logits", "--logits-output-dir", tmp_path]
    run("llama-debug", "-m", path, "-p", PROMPT, *exact, *saving)
    theirs = np.fromfile(tmp_path / "llamacpp-f32.bin", np.float32)
    error = np.abs(theirs - our_logits(path)[-1]).max()
    print(f"{name}: {error:.1e}")
    assert error < (1e-2 if "gemma" in name else 1e-3)  # its GELU is a table of f16


@needs_llama_cpp
def test_what_llama_cpp_splits_is_the_same_model(folder_of, tmp_path):
    make_model(tmp_path / "model", folder_of("llama2"), "llama", {})
    whole = quantize(tmp_path / "model", "q8_0")
    run("llama-gguf-split", "--split-max-tensors", "20", whole, tmp_path / "part")
    assert np.array_equal(our_logits(tmp_path / "part-00001-of-00003.gguf"), our_logits(whole))
