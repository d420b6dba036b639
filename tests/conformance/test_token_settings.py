"""Added tokens and end tokens, from the files beside tokenizer.json and through GGUF."""

import json
import shutil

import gguf
import pytest
from conftest import ask
from test_quantize import make_model, quantize
from test_tokenizers import CONTROL, load
from transformers import PreTrainedTokenizerFast

FLAGS = dict.fromkeys(["special", "normalized", "lstrip", "rstrip", "single_word"], False)
TEXTS = ["a<tool> b <stop> <late>c", " <think> x <|im_end|> the tool", "<to<tool><stop>"]


def write(folder, name, value):
    (folder / name).write_text(json.dumps(value))


@pytest.fixture
def bare(folder_of, tmp_path):
    """A folder with nothing but a tokenizer.json."""
    (tmp_path / "bare").mkdir()
    shutil.copy(folder_of("qwen3") / "tokenizer.json", tmp_path / "bare")
    return tmp_path / "bare"


def assert_same_as_transformers(folder):
    for flags in [0, CONTROL]:
        theirs = PreTrainedTokenizerFast.from_pretrained(folder, split_special_tokens=not flags)
        expected = [theirs.encode(text, add_special_tokens=False) for text in TEXTS]
        assert ask(folder, [{"text": text, "flags": flags} for text in TEXTS]) == expected


@pytest.mark.parametrize("gap", [0, 7])
def test_tokens_that_only_tokenizer_config_has(bare, gap):
    count = load(bare).get_vocab_size() + gap
    added = {
        count + 2: FLAGS | {"content": "<late>", "lstrip": True},
        count: FLAGS | {"content": "<tool>"},
        count + 1: FLAGS | {"content": "<stop>", "special": True},
        load(bare).token_to_id("<think>"): FLAGS | {"content": "<think>", "rstrip": True},
    }
    write(bare, "tokenizer_config.json", {"added_tokens_decoder": added})
    assert_same_as_transformers(bare)
    assert count - gap in ask(bare, [{"text": TEXTS[0], "flags": 0}])[0]


def test_tokens_that_only_added_tokens_json_has(bare):
    count = load(bare).get_vocab_size()
    write(bare, "added_tokens.json", {"<stop>": count + 1, "<tool>": count})
    write(bare, "special_tokens_map.json", {"eos_token": "<stop>"})
    assert_same_as_transformers(bare)
    assert count + 1 in ask(bare, [{}])[0]


def add_tokens(folder, names):
    tokenizer = load(folder)
    tokenizer.add_special_tokens(names)
    tokenizer.save(str(folder / "tokenizer.json"))
    return [tokenizer.token_to_id(name) for name in names]


def test_every_declared_end_survives_quantize(bare, tmp_path):
    ends = add_tokens(bare, [f"<stop{i}>" for i in range(6)])
    folder = tmp_path / "model"
    settings = {"model_type": "llama", "num_hidden_layers": 1, "eos_token_id": ends[0]}
    make_model(folder, bare, settings)
    write(folder, "generation_config.json", {"eos_token_id": ends[1:4]})
    write(folder, "special_tokens_map.json", {"eos_token": {"content": "<stop4>"}})
    write(folder, "tokenizer_config.json", {"eos_token": "<stop5>"})
    path = quantize(folder, "f16")
    assert set(ends) <= set(ask(folder, [{}])[0])
    # With no template and no end of a turn declared, it is no model for chat, before or after.
    requests = [{}, {"turns": [[0, "Hi"]]}]
    assert ask(path, requests) == ask(folder, requests)
    fields = gguf.GGUFReader(path).fields
    named = {fields[f"tokenizer.ggml.{key}_token_id"].contents() for key in ["eos", "eot", "eom"]}
    assert len(named & set(ends)) == 3


@pytest.mark.parametrize(
    ("names", "ends"),
    [
        (["<|end|>", "<|user|>", "</s>"], ["<|end|>", "</s>"]),
        (["<|end|>", "<|return|>", "<|call|>"], ["<|return|>", "<|call|>"]),
    ],
)
def test_usual_ends_need_not_be_declared(bare, names, ends):
    ids = dict(zip(names, add_tokens(bare, names), strict=True))
    [found] = ask(bare, [{}])
    assert [name for name in names if ids[name] in found] == ends
