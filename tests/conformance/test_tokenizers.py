"""Token ids and text must be those of `tokenizers`, and chat prompts those of transformers."""

import json
import random

import pytest
from conftest import ask
from mixed_text import mixed_text
from tokenizers import AddedToken, Regex, Tokenizer
from tokenizers import normalizers as normal
from tokenizers import pre_tokenizers as pre
from transformers import PreTrainedTokenizerFast

BEGIN, CONTROL = 1, 2
ROLES = {"user": 0, "assistant": 1, "system": 2}


def load(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def texts_for(tokenizer, length):
    """One long text, and many short ones, which try the rules for a text's two ends."""
    added = [each.content for each in tokenizer.get_added_tokens_decoder().values()][:30]
    long = mixed_text(2, length, added)
    draw = random.Random(3)
    starts = [draw.randrange(len(long)) for _ in range(length // 200)]
    short = [long[start : start + draw.randrange(40)] for start in starts]
    return [long, "", " ", "  a", *short, *(f"{each} a {each}{each}b" for each in added)]


def assert_same_ids(tokenizer, path, texts):
    for flags in [0, BEGIN | CONTROL]:
        tokenizer.encode_special_tokens = not flags & CONTROL
        answers = ask(path, [{"text": text, "flags": flags} for text in texts])
        for text, found in zip(texts, answers, strict=True):
            expected = tokenizer.encode(text, add_special_tokens=bool(flags & BEGIN))
            if found != expected.ids:
                pairs = enumerate(zip(found, expected.ids, strict=False))
                first = next((index for index, (a, b) in pairs if a != b), 0)
                near = slice(max(first - 2, 0), first + 5)
                ours = [tokenizer.id_to_token(each) for each in found[near]]
                pytest.fail(f"flags {flags}, token {first}: {ours}, not {expected.tokens[near]}")


def test_ids(folder):
    tokenizer = load(folder)
    assert_same_ids(tokenizer, folder, texts_for(tokenizer, 200_000))


def test_text(folder):
    tokenizer = load(folder)
    lists = [tokenizer.encode(text).ids for text in texts_for(tokenizer, 30_000)]
    assert ask(folder, [{"ids": ids} for ids in lists]) == tokenizer.decode_batch(lists)


def test_chat(folder):
    reference = PreTrainedTokenizerFast.from_pretrained(folder)
    if not reference.chat_template:
        assert ask(folder, [{"turns": [[0, "Hi"]]}]) == ["the model has no chat template"]
        return
    texts = ["Hi", "", " a \n", "\n\nb\x1f\u3000", "<think>\nHm.\n</think>\n\nNo</think>\nYes"]
    texts += [mixed_text(seed, 60) for seed in range(10)]
    draw = random.Random(4)
    chats = []
    for count in range(60):
        roles = ["system"] * (count % 2) + ["user", "assistant"] * (count % 3) + ["user"]
        chats.append([{"role": role, "content": draw.choice(texts)} for role in roles])
    requests = [{"turns": [[ROLES[m["role"]], m["content"]] for m in chat]} for chat in chats]
    expected = reference.apply_chat_template(chats, add_generation_prompt=True, return_dict=False)
    assert ask(folder, requests) == expected


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
RARE_PARTS = [
    *[("normalizer", form()) for form in [normal.NFD, normal.NFKC, normal.NFKD]],
    ("normalizer", normal.Sequence([normal.Prepend("▁"), normal.Replace(Regex(r"\s+"), "▁")])),
    ("normalizer", normal.Replace(Regex(r"\A +| +\z|^\t|\d$"), "")),
    *[("pre_tokenizer", pre.Split(Regex(r"\s|e"), b, i)) for b in BEHAVIORS for i in [False, True]],
    ("pre_tokenizer", pre.Split(Regex(r"(?=(\d{3})+(?!\d))"), "isolated")),
    ("pre_tokenizer", pre.Sequence([pre.Digits(), pre.Metaspace(prepend_scheme="first")])),
    ("pre_tokenizer", pre.Sequence([pre.Digits(True), pre.ByteLevel(add_prefix_space=True)])),
    *[("pre_tokenizer", pre.Metaspace(prepend_scheme=scheme)) for scheme in ["always", "never"]],
]


@pytest.mark.parametrize(("stage", "part"), RARE_PARTS)
def test_rare_settings(stage, part, folder_of, tmp_path):
    tokenizer = load(folder_of("llama2" if stage == "normalizer" else "llama2-metaspace"))
    setattr(tokenizer, stage, part)
    tokenizer.add_tokens(
        [
            AddedToken("[left]", lstrip=True, normalized=False),
            AddedToken("[right]", rstrip=True, normalized=False),
            AddedToken("word", single_word=True, normalized=False),
            AddedToken("\u00e9 \ufb01", normalized=True),
        ]
    )
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(tokenizer, tmp_path, texts_for(tokenizer, 15_000))


@pytest.mark.parametrize("fuses", [False, True])
def test_unknown_characters(fuses, folder_of, tmp_path):
    described = json.loads((folder_of("llama2") / "tokenizer.json").read_text())
    described["model"] |= {"byte_fallback": False, "fuse_unk": fuses}
    (tmp_path / "tokenizer.json").write_text(json.dumps(described))  # with \u escapes
    assert_same_ids(load(tmp_path), tmp_path, texts_for(load(tmp_path), 15_000))
