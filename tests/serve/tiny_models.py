"""Models for the server's tests, on the counting model's files: a token for each byte."""

import array
import json
import random
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "cli"))
import counting_model

END = "<|im_end|>"

# Qwen's layout. It ends with the last message's last character, which cues a scripted model. With
# `show`, it fails with what it was given.
TEMPLATE = """
{%- if show %}{{ raise_exception({'messages': messages, 'tools': tools, 'thinks': enable_thinking
    | default(none), 'effort': reasoning_effort | default(none)} | tojson) }}{% endif %}
{%- if tools %}{{ '<|im_start|>system\\n<tools>' ~ tools | tojson ~ '</tools>\\n<tool_call>\\n'
    ~ '{"name": <function-name>, "arguments": <args-json-object>}\\n</tool_call><|im_end|>\\n' }}
{%- endif %}
{%- for message in messages %}{{ '<|im_start|>' ~ message.role ~ '\\n' ~ message.content }}
{%- for call in message.tool_calls %}
{{- '<tool_call>\\n' ~ call.function | tojson ~ '\\n</tool_call>' }}{% endfor %}
{{- '<|im_end|>\\n' }}{% endfor %}
{{- '<|im_start|>assistant\\n' }}
{%- if enable_thinking is false %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}
{{- messages[-1].content[-1:] }}"""
PLAIN = "{{ tools | tojson }}{{ messages[-1].content }}"

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "add",
            "description": "Adds.",
            "parameters": {"type": "object", "properties": {"a": {"type": "integer"}}},
        },
    }
]
CALL = ["<tool_call>", '\n{"name": "add", "arguments":', ' {"a": 1', "}}\n", "</tool_call>"]
AWKWARD = '"\\\u2028\n\ndata: [DONE]\n\n'

# Each token is followed by the next of its list, and any other by the end. A number is a byte.
SCRIPTS = [
    [ord("?"), "<think>", "\nHm.\n", "</think>", "\n\nYes, ", 0xC3, 0xA9, END],
    [ord("@"), *CALL, END],
    [ord("!"), AWKWARD, END],
    [ord('"'), 'add", "arguments":', CALL[2]],  # these two go on with a call that was begun
    [ord(","), ' "arguments":', CALL[2]],
]
ENDLESS_CALLS = [[ord("@"), *CALL, ord("\n"), CALL[0]]]


def change_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def write_counting(folder):
    counting_model.write_model(folder, "{{ messages | map(attribute='content') | join }}")


def write_scripted(folder, scripts=SCRIPTS, template=TEMPLATE):
    counting_model.write_model(folder, template)
    words = [token for script in scripts for token in script if isinstance(token, str)]
    words = dict.fromkeys(["<|im_start|>", END, *words])
    ids = {word: 256 + i for i, word in enumerate(words)} | {byte: byte for byte in range(256)}
    added = [{"id": ids[word], "content": word, "special": "<|" in word} for word in words]
    change_json(folder / "tokenizer.json", added_tokens=added)
    change_json(folder / "config.json", vocab_size=len(ids))

    following = {ids[s[i - 1]]: ids[s[i]] for s in scripts for i in range(1, len(s))}
    states = {token: 1 + i for i, token in enumerate(following)}
    inputs = [(token, states.get(token, 0)) for token in range(len(ids))]
    outputs = [(ids[END], 0), *((following[token], states[token]) for token in following)]
    tensors = counting_model.tensors() | {
        "model.embed_tokens.weight": counting_model.matrix(len(ids), inputs),
        "lm_head.weight": counting_model.matrix(len(ids), outputs),
    }
    counting_model.write_safetensors(folder / "model.safetensors", tensors)


def write_endless_calls(folder):
    write_scripted(folder, ENDLESS_CALLS)


def write_llama_caller(folder):
    call = '{"name": "add", "parameters": {"a": 1}}'
    header = ["<|start_header_id|>", "<|end_header_id|>"]
    write_scripted(folder, [[ord("@"), call, "<|eot_id|>"], header], "user".join(header) + PLAIN)


def write_gemma_caller(folder):
    thought = ["<|channel>", "thought\nHm.", "<channel|>"]
    call = ["<|tool_call>", "call:add{a:1}", "<tool_call|>"]
    write_scripted(
        folder, [[ord("@"), *thought, *call, "<turn|>"], ["<|turn>"]], "<|turn>user\n" + PLAIN
    )


def write_foreign_caller(folder):
    write_scripted(
        folder, template=TEMPLATE.replace("call.function | tojson", "call.function.name")
    )


def write_eager_thinker(folder):
    """As QwQ: the prompt opens a thought, and an earlier turn has none."""
    thinking = "{% if messages[-1].role == 'user' %}<think>\n{% endif %}"
    write_scripted(folder, template=TEMPLATE.replace("{{- messages[-1].content[-1:] }}", thinking))


def write_with_two_templates(folder):
    """As Hermes: only the template for tools shows calls."""
    named = {"default": "{{ messages[-1].content }}", "tool_use": TEMPLATE}
    write_scripted(folder, template=[{"name": n, "template": t} for n, t in named.items()])


def write_description_reader(folder):
    """As gpt-oss, whose template fails for a tool that has none."""
    reading = "{% for tool in tools or [] %}{{ '// ' + tool.function.description }}{% endfor %}"
    write_scripted(folder, template=reading + TEMPLATE)


def write_random(folder):
    """Each token depends on all before it, so a wrong page or another's token shows."""
    write_counting(folder)
    draw = random.Random(1)
    tensors = counting_model.tensors()
    for name, (shape, _) in tensors.items():
        if len(shape) == 2:
            values = array.array("f", (draw.gauss(0, 0.4) for _ in range(shape[0] * shape[1])))
            tensors[name] = shape, values.tobytes()
    counting_model.write_safetensors(folder / "model.safetensors", tensors)


def write_without_tokenizer(folder):
    write_counting(folder)
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        (folder / name).unlink()


def write_with_bad_token(folder):
    """The counting model, but its logits after `q` are not numbers."""
    write_counting(folder)
    tensors = counting_model.tensors()
    shape, data = tensors["model.embed_tokens.weight"]
    values = array.array("f", data)
    values[ord("q") * shape[1]] = float("nan")
    tensors["model.embed_tokens.weight"] = shape, values.tobytes()
    counting_model.write_safetensors(folder / "model.safetensors", tensors)
