"""Assay must make of a config.json what transformers makes of it, or refuse it.

Only transformers' configuration classes run, and its models are read as text, so PyTorch is not
needed.
"""

import dataclasses
import json
import random
import re
import subprocess
from pathlib import Path

import pytest
import transformers
from conftest import BUILD
from transformers import CONFIG_MAPPING

SOURCE = Path(transformers.__file__).parent
FAMILIES = ["llama", "qwen2", "qwen3", "gemma3_text"]
RELATIVES = ["mistral", "phi3", "smollm3", "granite", "qwen3_vl_text"]  # see test_architectures.py
RELATIVES += ["gemma4_text", "gemma4_unified_text"]
RELATIVES += ["qwen3_5_text", "qwen3_5_moe_text"]
RELATIVES += ["qwen3_moe", "gpt_oss"]  # see test_experts.py
SIZES = {"num_hidden_layers": 4, "hidden_size": 64, "intermediate_size": 96, "vocab_size": 96}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 256}


def read(configs):
    """See read_configs.c."""
    command = [BUILD / "tests/read_configs"]
    done = subprocess.run(command, input=json.dumps(configs), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def declared(*owners):
    """Each key, and the list that it is in."""
    [lists] = read([None])
    pairs = [(use, keys or "") for owner in owners for use, keys in lists[owner].items()]
    return {key: use for use, keys in pairs for key in keys.split()}


# ---- The lists of keys ----


def keys_that_transformers_reads(family):
    name = family.removesuffix("_text")
    classes = [CONFIG_MAPPING[family], CONFIG_MAPPING[name]]
    keys = {field.name for each in classes for field in dataclasses.fields(each)}
    files = [f"models/{name}/{part}_{name}.py" for part in ["configuration", "modeling"]]
    code = "".join((SOURCE / file).read_text() for file in [*files, "masking_utils.py"])
    cache = (SOURCE / "cache_utils.py").read_text()
    code += re.search(r"def get_layer_types_and_kwargs.*?\n\n\n", cache, re.DOTALL)[0]
    keys |= set(re.findall(r"config\.([a-z]\w*)\b(?!\()", code))
    keys |= set(re.findall(r'(?:get|has)attr\([\w.]*config, "([a-z]\w*)"', code))
    # What the classes take besides their fields
    base = (SOURCE / "configuration_utils.py").read_text()
    code = re.search(r"def __post_init__.*?\n    def ", base, re.DOTALL)[0]
    code += (SOURCE / files[0]).read_text() + (SOURCE / "modeling_rope_utils.py").read_text()
    return keys | set(re.findall(r'kwargs\.(?:pop|get)\(\s*"([a-z]\w*)"', code))


def test_every_architecture_is_tested():
    assert set(read([None])[0]) == {"common", "rope", *FAMILIES, *RELATIVES}


@pytest.mark.parametrize("family", FAMILIES + RELATIVES)
def test_every_key_that_transformers_reads_is_declared(family):
    theirs = keys_that_transformers_reads(family)
    assert {"is_causal", "per_layer_config", "rope_scaling", "rms_norm_eps"} <= theirs
    if family.startswith(("qwen3_vl", "qwen3_5")):  # whose files also have the model of images
        vision = CONFIG_MAPPING[family.replace("text", "vision")]
        theirs -= {field.name for field in dataclasses.fields(vision)}
    if family.startswith("gemma4"):  # likewise, and that of sound
        senses = [CONFIG_MAPPING[family.replace("text", each)] for each in ["vision", "audio"]]
        own = {field.name for field in dataclasses.fields(CONFIG_MAPPING[family])}
        theirs -= {field.name for each in senses for field in dataclasses.fields(each)} - own
        theirs -= {"model_patch_size"}
    assert theirs - set(declared("common", family)) == set()


def test_every_key_of_a_supported_rope_is_declared():
    code = (SOURCE / "modeling_rope_utils.py").read_text()
    theirs = set()
    for kind in ["linear_scaling_rope", "dynamic_ntk", "llama3", "yarn", "longrope"]:
        body = re.search(rf"def _compute_{kind}_parameters.*?\n\n\n", code, re.DOTALL)[0]
        theirs |= set(re.findall(r'rope_parameters_dict(?:\[|\.get\()"(\w+)"', body))
    assert {"factor", "low_freq_factor"} <= theirs
    assert theirs <= {key for key, use in declared("rope").items() if use != "inert"}


@pytest.mark.parametrize("family", FAMILIES)
def test_each_key_is_treated_as_its_list_says(family):
    base = SIZES | {"model_type": family}
    if family.startswith("qwen"):
        base |= {"use_sliding_window": True, "max_window_layers": 2}
    base["rope_parameters"] = None if family == "gemma3_text" else LLAMA3
    [usual] = read([base])
    assert isinstance(usual, dict), usual
    uses = declared("common", family) | {"a_note_from_some_tool": "inert"}
    uses.pop("eos_token_id")  # the tokenizer's
    uses.pop("text_config", None)  # of another model_type
    if family == "gemma3_text":
        uses.pop("original_max_position_embeddings")  # of a RoPE that it does not have here
    for key, use in uses.items():
        answers = read([base | {key: value} for value in [3, "odd", {"odd": 1}, ["odd"]]])
        if use == "inert":
            assert answers == [usual] * 4, key
        elif use == "followed":
            assert answers != [usual] * 4, key
        else:
            assert all(isinstance(answer, str) and key in answer for answer in answers), key


# ---- What a config means ----

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
ROPES = [
    None,
    {},
    {"rope_type": "default"},
    {"rope_type": "default", "rope_theta": 300.0},
    {"rope_type": "linear", "factor": 2.0},
    {"rope_type": "linear", "factor": 4.0, "rope_theta": 3580165449},
    {"type": "linear", "factor": 3.0},
    {"type": "linear", "rope_type": "default", "factor": 3.0},
    {"rope_type": "dynamic", "factor": 2.0},
    {"rope_type": "yarn", "factor": 4.0},
    LLAMA3,
    LLAMA3 | {"original_max_position_embeddings": 64},
]
FULL, SLIDING = "full_attention", "sliding_attention"
SETS = [{FULL: a, SLIDING: b} for a in ROPES[:7] for b in ROPES[:6]] + [{FULL: ROPES[4]}]
ACTIVATIONS = ["silu", "swish", "gelu_pytorch_tanh", "gelu_new", "gelu_fast", "gelu"]
CHOICES = {
    "rope_scaling": ROPES,
    "rope_theta": [0.5, 500.0, 10**22],
    "rope_local_base_freq": [70.0],
    "original_max_position_embeddings": [32],
    "head_dim": [32],
    "num_key_value_heads": [None, 1],
    "rms_norm_eps": [1e-3],
    "tie_word_embeddings": [False, True],
    "hidden_act": ACTIVATIONS,
    "hidden_activation": ACTIVATIONS,
    "use_sliding_window": [False, True, True],
    "sliding_window": [None, 8, 8, 8],
    "max_window_layers": [0, 2, 9],
    "sliding_window_pattern": [1, 2, 3],
    "layer_types": [None, [FULL] * 4, [SLIDING, FULL, FULL, SLIDING]],
    "query_pre_attn_scalar": [20],
    "final_logit_softcapping": [None, 5.0],
}


def draw_config(family, draw):
    ropes = SETS + ROPES[:5] if family.startswith("gemma3") else ROPES
    choices = CHOICES | {"rope_parameters": ropes}
    config = {key: draw.choice(each) for key, each in choices.items() if draw.random() < 0.4}
    config = SIZES | config | {"model_type": family}
    if family != "gemma3":
        return config
    outer = draw.choice([{}, {"tie_word_embeddings": False}, {"tie_word_embeddings": True}])
    return outer | {"model_type": family, "text_config": config | {"model_type": "gemma3_text"}}


def rope_of(parameters):
    """Dynamic scaling does nothing within max_position_embeddings, which Assay never exceeds."""
    names = {"default": [], "dynamic": [], "linear": ["factor"]}
    names["llama3"] = [*list(LLAMA3)[1:], "original_max_position_embeddings"]
    names["yarn"] = ["factor", "original_max_position_embeddings"]
    return [float(parameters[name]) for name in ["rope_theta", *names[parameters["rope_type"]]]]


def meaning_of(file):
    outer = CONFIG_MAPPING[file["model_type"]].from_dict(json.loads(json.dumps(file)))
    config = outer.get_text_config()
    config.standardize_rope_params()  # as the model does when it computes its frequencies
    is_gemma = config.model_type == "gemma3_text"
    kinds = [FULL] * 4 if config.model_type == "llama" else config.layer_types
    ropes = config.rope_parameters
    activation = config.hidden_activation if is_gemma else config.hidden_act
    context = config.max_position_embeddings
    if ropes.get("rope_type") == "yarn":
        context = max(context, ropes["factor"] * ropes["original_max_position_embeddings"])
    return {key: getattr(config, key) for key in [*SIZES, "rms_norm_eps"]} | {
        "max_position_embeddings": context,
        "head_dim": getattr(config, "head_dim", 16),
        "layers": [
            {
                "window": config.sliding_window if kind == SLIDING else 0,
                "rope": rope_of(ropes[kind] if is_gemma else ropes),
            }
            for kind in kinds
        ],
        "tied": outer.tie_word_embeddings,
        "gelu": activation.startswith("gelu_"),
        "scale": pytest.approx(config.query_pre_attn_scalar**-0.5 if is_gemma else 0),
        "softcap": (is_gemma and outer is config and config.final_logit_softcapping) or 0,
    }


REASONS = "'yarn'|is 'gelu'|no sliding_window|needs rope_type|needs a set for"


@pytest.mark.parametrize("family", [*FAMILIES, "gemma3"])
def test_a_config_means_what_it_means_to_transformers(family):
    transformers.logging.set_verbosity_error()
    draw = random.Random(family)
    files = [draw_config(family, draw) for _ in range(600)]
    compared = 0
    for file, ours in zip(files, read(files), strict=True):
        try:
            theirs = meaning_of(file)
        except Exception:  # transformers has no reading of it
            continue
        if isinstance(ours, str):
            assert re.search(REASONS, ours), (ours, file)
        else:
            assert ours == theirs, file
            compared += 1
    assert compared > 200


# ---- Gemma 4, whose layers differ ----

PROPORTIONAL = {"rope_type": "proportional", "rope_theta": 500.0}
GLOBAL_ROPES = [PROPORTIONAL, PROPORTIONAL | {"partial_rotary_factor": 0.5, "factor": 2.0}]
GLOBAL_ROPES += [ROPES[3], ROPES[3] | {"partial_rotary_factor": 0.5}, ROPES[5]]
GEMMA4_CHOICES = {
    "rope_parameters": [None, *({FULL: each, SLIDING: ROPES[3]} for each in GLOBAL_ROPES)],
    "rope_theta": [70.0],
    "layer_types": [[SLIDING, FULL] * 2, [SLIDING, FULL, SLIDING, SLIDING], [FULL] * 4],
    "head_dim": [16],
    "global_head_dim": [32],
    "num_global_key_value_heads": [None, 1],
    "attention_k_eq_v": [False, True],
    "per_layer_config": [None, {}, {"3": {"head_dim": 64}}, {"01": {"num_key_value_heads": 4}}],
    "num_kv_shared_layers": [0, 1, 2],
    "use_double_wide_mlp": [True],
    "sliding_window": [8],
    "final_logit_softcapping": [None, 5.0],
}


def gemma4_layers(config):
    first_reusing = config.num_hidden_layers - config.num_kv_shared_layers
    for index, (kind, mode) in enumerate(
        zip(config.layer_types, config.kv_sharing_modes, strict=True)
    ):
        own, rope = config.per_layer_config[index], config.rope_parameters[kind]
        is_proportional = rope["rope_type"] == "proportional"
        alike = [i for i in range(first_reusing) if config.layer_types[i] == kind]
        yield {
            "window": config.sliding_window if kind == SLIDING else 0,
            "rope": [rope["rope_theta"]],
            "turning": rope.get("partial_rotary_factor", 1) if is_proportional else 1,
            "factor": rope.get("factor", 1),
            "kv_heads": own.num_key_value_heads,
            "head_dim": own.head_dim,
            "cache_of": alike[-1] if mode == "reuse" else index,
            "width": config.intermediate_size
            * (1 + (mode == "reuse") * config.use_double_wide_mlp),
        }


@pytest.mark.parametrize("family", ["gemma4", "gemma4_unified"])
def test_gemma4_has_the_layers_that_transformers_gives_it(family):
    transformers.logging.set_verbosity_error()
    draw = random.Random(family)
    files = []
    for _ in range(300):
        text = {key: draw.choice(all) for key, all in GEMMA4_CHOICES.items() if draw.random() < 0.6}
        text = SIZES | text | {"model_type": f"{family}_text", "vocab_size_per_layer_input": 96}
        files.append({"model_type": family, "text_config": text})
    compared = 0
    for file, ours in zip(files, read(files), strict=True):
        try:
            config = CONFIG_MAPPING[family].from_dict(json.loads(json.dumps(file))).text_config
            theirs = list(gemma4_layers(config))
        except Exception:  # transformers has no reading of it
            continue
        if isinstance(ours, str):
            assert re.search("'linear' is not|differ from those", ours), (ours, file)
        else:
            assert ours["layers"] == theirs, file
            assert ours["softcap"] == (config.final_logit_softcapping or 0), file
            compared += 1
    assert compared > 80
