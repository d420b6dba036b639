"""Small tokenizers, trained on the spot, with the settings of published ones."""

import json

from mixed_text import mixed_text
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as normal
from tokenizers import pre_tokenizers as pre

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_WORDS = LLAMA3_WORDS.replace("{1,3}", "")
QWEN35_WORDS = QWEN_WORDS.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(
    r"\s\p{L}", r"\s\p{L}\p{M}"
)
CAPITALS, SMALLS = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TRAINING_TEXT = mixed_text(1, 60_000).splitlines(keepends=True)

# These do what the published templates do with a conversation that has no tools.
QWEN2_TEMPLATE = r"""
{%- if messages[0].role != 'system' %}
{{- '<|im_start|>system\nYou\'re "Qwen".\nBe brief.<|im_end|>\n' }}
{%- endif %}
{%- for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}
{%- endfor %}{{ '<|im_start|>assistant\n' }}"""
QWEN3_TEMPLATE = r"""
{%- for m in messages %}
{%- if m.role == 'system' %}{{ '<|im_start|>system\n' + m.content + '<|im_end|>\n' }}
{%- elif m.role == 'assistant' and '</think>' in m.content %}
{{- '<|im_start|>assistant\n' + m.content.split('</think>')[-1].lstrip('\n') + '<|im_end|>\n' }}
{%- else %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}
{%- endif %}
{%- endfor %}{{ '<|im_start|>assistant\n' }}"""
LLAMA3_TEMPLATE = r"""
{%- set has_system = messages[0].role == 'system' %}
{{- bos_token + '<|start_header_id|>system<|end_header_id|>\n\n' }}
{{- 'Cutting Knowledge Date: December 2023\nToday Date: ' + strftime_now('%d %b %Y') + '\n\n' }}
{{- (messages[0].content | trim if has_system else '') + '<|eot_id|>' }}
{%- for m in messages[has_system | int :] %}
{{- '<|start_header_id|>' + m.role + '<|end_header_id|>\n\n' + m.content | trim + '<|eot_id|>' }}
{%- endfor %}{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' }}"""
GEMMA_TEMPLATE = r"""
{%- set has_system = messages[0].role == 'system' %}{{ bos_token }}
{%- for m in messages[has_system | int :] %}
{{- '<start_of_turn>' + m.role.replace('assistant', 'model') + '\n' }}
{%- if has_system and loop.first %}{{ messages[0].content + '\n\n' }}{% endif %}
{{- m.content | trim + '<end_of_turn>\n' }}
{%- endfor %}{{ '<start_of_turn>model\n' }}"""

GEMMA4_TEMPLATE = r"""{{ bos_token }}
{%- for m in messages %}
{{- '<|turn>' + m.role.replace('assistant', 'model') + '\n' + m.content | trim + '<turn|>\n' }}
{%- endfor %}{{ '<|turn>model\n' }}"""


def add_tokens(tokenizer, control, plain=(), begin=None):
    tokenizer.add_special_tokens(control)
    tokenizer.add_tokens([AddedToken(each, normalized=False) for each in plain])
    if begin:
        names = [(begin, tokenizer.token_to_id(begin))]
        template = processors.TemplateProcessing(f"{begin} $A", special_tokens=names)
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def byte_level(words):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre.Sequence(
        [pre.Split(Regex(words), "isolated"), pre.ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=3000, initial_alphabet=pre.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(TRAINING_TEXT, trainer)
    return tokenizer


def sentencepiece(first_tokens, drops_first_space, unlearnt=()):
    """As in a conversion from SentencePiece, every way to make a token of two is a merge."""
    learner = Tokenizer(models.BPE())
    learner.normalizer = normal.Replace(" ", "▁")
    learner.pre_tokenizer = pre.Split(Regex(r"▁+(?=▁)|▁?[^▁\n\x00]{1,16}|\x00"), "isolated")
    trainer = trainers.BpeTrainer(vocab_size=2700, limit_alphabet=600, show_progress=False)
    learner.train_from_iterator(TRAINING_TEXT, trainer)
    # SentencePiece never learns a token that is spelled like a byte.
    learnt = sorted(learner.get_vocab().keys() - {"<0x41>", *unlearnt}, key=learner.token_to_id)
    every = dict.fromkeys([*first_tokens, *(f"<0x{byte:02X}>" for byte in range(256)), *learnt])
    splits = [(each[:cut], each[cut:]) for each in learnt for cut in range(1, len(each))]
    merges = [pair for pair in splits if pair[0] in every and pair[1] in every]
    ids = {each: index for index, each in enumerate(every)}
    model = models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    tokenizer = Tokenizer(model)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1)] * drops_first_space)
    return tokenizer


def qwen(template, words=QWEN_WORDS):
    tokenizer = byte_level(words)
    tokenizer.normalizer = normal.NFC()
    add_tokens(tokenizer, ["<|endoftext|>", "<|im_start|>", "<|im_end|>"], ["<think>", "</think>"])
    return tokenizer, {"eos_token": "<|im_end|>", "chat_template": template}


def llama3():
    described = json.loads(byte_level(LLAMA3_WORDS).to_str())
    described["model"]["ignore_merges"] = True
    del described["model"]["merges"][-500:]  # so that some tokens are reached only as whole words
    control = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
    tokenizer = add_tokens(Tokenizer.from_str(json.dumps(described)), control, begin=control[0])
    names = {"bos_token": control[0], "eos_token": control[-1]}
    return tokenizer, names | {"chat_template": LLAMA3_TEMPLATE}


def cased_words(ending, numbers):
    lead = r"[^\r\n\p{L}\p{N}]?"
    words = f"{lead}{CAPITALS}*{SMALLS}+{ending}|{lead}{CAPITALS}+{SMALLS}*{ending}|{numbers}"
    return words + r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def without_gaps(words):
    """As Phi-4's files put it."""
    tokenizer = byte_level(words)
    tokenizer.pre_tokenizer = pre.Sequence(
        [pre.Split(Regex(words), "removed", invert=True), pre.ByteLevel(False, use_regex=False)]
    )
    return add_tokens(tokenizer, ["<|endoftext|>"]), {"eos_token": "<|endoftext|>"}


def tekken():
    tokenizer = byte_level(cased_words("", r"\p{N}"))
    tokenizer.model.ignore_merges = True
    names = {"bos_token": "<s>", "eos_token": "</s>"}
    return add_tokens(tokenizer, ["<s>", "</s>"], begin="<s>"), names


def gemma3():
    control = ["<pad>", "<eos>", "<bos>", "<unk>", "<start_of_turn>", "<end_of_turn>"]
    plain = ["\n", "\n\n", "\n\n\n", "\t\t", "<b>", "<unused0>"]
    tokenizer = sentencepiece(control + plain, drops_first_space=False)
    tokenizer.normalizer = normal.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
    add_tokens(tokenizer, control, plain, begin="<bos>")
    return tokenizer, {"bos_token": "<bos>", "eos_token": "<eos>", "chat_template": GEMMA_TEMPLATE}


def gemma4():
    """No published token has both a line's end and more, and llama.cpp relies on that."""
    control = ["<pad>", "<eos>", "<bos>", "<unk>", "<|turn>", "<turn|>"]
    tokenizer = sentencepiece(control, drops_first_space=False, unlearnt=["▁\n"])
    tokenizer.normalizer = normal.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre.Split(" ", "merged_with_previous")
    add_tokens(tokenizer, control, begin="<bos>")
    return tokenizer, {"bos_token": "<bos>", "eos_token": "<eos>", "chat_template": GEMMA4_TEMPLATE}


def llama2(metaspace=None):
    control = ["<unk>", "<s>", "</s>"]
    tokenizer = sentencepiece(control, drops_first_space=True)
    if metaspace:
        tokenizer.pre_tokenizer = metaspace
    else:
        tokenizer.normalizer = normal.Sequence([normal.Prepend("▁"), normal.Replace(" ", "▁")])
    return add_tokens(tokenizer, control, begin="<s>"), {"bos_token": "<s>", "eos_token": "</s>"}


KINDS = {
    "qwen2": lambda: qwen(QWEN2_TEMPLATE),
    "qwen3": lambda: qwen(QWEN3_TEMPLATE),
    "qwen35": lambda: qwen(QWEN3_TEMPLATE, QWEN35_WORDS),
    "llama3": llama3,
    "gemma3": gemma3,
    "gemma4": gemma4,
    "tekken": tekken,
    "dbrx": lambda: without_gaps(LLAMA3_WORDS),
    "gpt-4o": lambda: without_gaps(cased_words("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", r"\p{N}{1,3}")),
    "llama2": llama2,
    "llama2-metaspace": lambda: llama2(pre.Metaspace(prepend_scheme="first", split=False)),
}
