"""Templates must render as in transformers, and be refused where it raises an error.

ASSAY_CHAT_TEMPLATES names folders of .jinja files, separated by colons, to hold to the same.
"""

import json
import os
import re
from pathlib import Path

import pytest
import tokenizer_kinds
from conftest import ask
from jinja_cases import CASES, VARIABLES
from tokenizers import Tokenizer, decoders, models
from tokenizers import pre_tokenizers as pre
from transformers import PreTrainedTokenizerFast

FOLDERS = [each for each in os.environ.get("ASSAY_CHAT_TEMPLATES", "").split(":") if each]
TEMPLATES = {name: text for name, text in vars(tokenizer_kinds).items() if "_TEMPLATE" in name}
TEMPLATES |= {
    file.stem: file.read_text() for each in FOLDERS for file in sorted(Path(each).glob("*.jinja"))
}

PROPERTIES = {
    "city": {"type": "string", "description": 'Such as "Zürich" <or> it\'s', "default": "Oslo"},
    "unit": {"type": "string", "enum": ["c", "f"], "nullable": True},
    "days": {"type": "array", "items": {"type": "integer"}, "description": "Which"},
    "tags": {"type": "array"},
    "near": {"type": "object", "properties": {"x": {"type": "number"}}, "required": ["x"]},
    "either": {"oneOf": [{"type": "string"}, {"type": "number", "default": 1.5}]},
    "maybe": {"type": ["string", "null"], "minimum": 0},
}
WEATHER = {"type": "object", "properties": PROPERTIES, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Finds it.", "parameters": kind}}
    for name, kind in [("weather", WEATHER), ("time", {"type": "object", "properties": {}})]
]
ARGUMENTS = {"city": "Zürich\n", "days": [1, 2.0], "near": {"x": 1e-7}, "unit": None, "all": True}


def message(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(arguments, count=1, content="", **more):
    function = {"name": "weather", "arguments": arguments}
    calls = [{"id": f"call{i:05}", "type": "function", "function": function} for i in range(count)]
    results = [
        message("tool", '{"c": 3}', name="weather", tool_call_id=each["id"]) for each in calls
    ]
    return [message("assistant", content, tool_calls=calls, **more), *results]


def conversations(said):
    system, user = message("system", f" Be brief. {said}\n"), message("user", f" Wie? {said}\n")
    answer = message("assistant", f"So. {said} ")
    thought = message("assistant", f"<think>\nHm. {said}\n</think>\n\nYes.")
    apart = message("assistant", "Yes.", reasoning_content=f"Hm. {said}", thinking="Hm.")
    plain = [[user], [system, user], [user, answer, user], [system, user, answer, user]]
    arguments = ARGUMENTS | {f"k{said}": said}
    for messages in [*plain, [user, user], [user, answer]]:
        yield messages, None
        yield [m | {"content": [{"type": "text", "text": m["content"]}]} for m in messages], None
    for earlier in [thought, apart]:
        yield [user, earlier], None
        yield [system, user, earlier, user], None
    yield [message("user", [{"type": "image"}, {"type": "text", "text": said}])], None
    yield [user], TOOLS
    yield [user], []
    yield [system, user, *calling(arguments)], TOOLS
    yield [user, *calling(arguments, 2, "Wait."), answer, user], TOOLS
    yield [user, *calling(arguments, content=None, reasoning="Hm.")], TOOLS
    yield [user, *calling(json.dumps(arguments))], TOOLS


SETTINGS = [
    {},
    {"enable_thinking": True, "reasoning_effort": "high"},
    {"enable_thinking": False},
    {"add_generation_prompt": False, "preserve_thinking": True},
]


def make_tokenizer(folder, template):
    """A token for each byte, and a control token for whatever looks like one in the template."""
    alphabet = sorted(pre.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({each: i for i, each in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre.ByteLevel(False), decoders.ByteLevel()
    markers = re.findall(r"<[|\uff5c][^\s<>{}'+]+>|<\w+_of_\w+>|\[/?[A-Z_]{4,}\]", template)
    tokenizer.add_special_tokens(["<s>", "</s>", "<|user|>", "<|assistant|>", *markers])
    reference = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="</s>", chat_template=template
    )
    if "bos_token" in template:
        reference.bos_token = "<s>"
    reference.save_pretrained(folder)
    return reference


def request(messages, tools, variables):
    named = {"messages": messages, "tools": tools, "variables": variables}
    return {name: json.dumps(value) for name, value in named.items() if value is not None}


def expect(reference, messages, tools, variables):
    """None where transformers raises an error."""
    settings = {"add_generation_prompt": True} | variables
    try:
        return reference.apply_chat_template(messages, tools, tokenize=False, **settings)
    except Exception:
        return None


def with_channels(name, said):
    """The one difference: a thought that `assay run` has shown goes back to gpt-oss apart."""
    thought = re.fullmatch(r"<think>\n(.*)\n</think>\n\n(.*)", str(said["content"]), re.DOTALL)
    if not thought or "<|channel|>" not in TEMPLATES[name]:
        return said
    return said | {"thinking": thought[1], "content": thought[2]}


def test_the_language(tmp_path):
    reference = make_tokenizer(tmp_path, "")
    asked = [message("user", "Hi")], None
    templates = ["{# messages #}" + each for each in CASES]
    answers = ask(tmp_path, [request(*asked, VARIABLES) | {"template": each} for each in templates])
    faults = []
    for template, answer in zip(templates, answers, strict=True):
        expected = expect(reference, *asked, VARIABLES | {"chat_template": template})
        if answer.get("text") != expected or "line " not in answer.get("error", "line "):
            faults.append(f"{template}\n  {answer.get('text', answer)!r}\n  {expected!r}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("name", TEMPLATES)
def test_conversations(name, tmp_path):
    reference = make_tokenizer(tmp_path, TEMPLATES[name])
    cases = [(*each, settings) for each in conversations("é") for settings in SETTINGS]
    answers = ask(tmp_path, [request(*each) for each in cases])
    for case, answer in zip(cases, answers, strict=True):
        expected = expect(reference, [with_channels(name, each) for each in case[0]], *case[1:])
        assert answer.get("text") == expected, (case, answer.get("error"))
        if expected is not None:
            assert answer["ids"] == reference.encode(expected, add_special_tokens=False), case
    assert any("text" in answer for answer in answers)


# What shows that a template writes calls in a format that the reader of replies knows.
CALL_SIGNS = [
    '{\\"name\\": ',
    '{"name": ',
    "<function=",
    "<|tool_call>call:",
    "<|channel|>commentary",
]


@pytest.mark.parametrize(
    "name", [name for name, text in TEMPLATES.items() if any(each in text for each in CALL_SIGNS)]
)
def test_a_reply_is_read_as_the_template_wrote_it(name, tmp_path):
    reference = make_tokenizer(tmp_path, TEMPLATES[name])
    asked, thinking = [message("user", "Wie?")], {"enable_thinking": True}
    arguments = {
        "city": "7\n<b>",
        "days": [1, 2.5],
        "near": {"x": 1e-7},
        "maybe": None,
        "all": True,
    }
    said = calling(arguments, reasoning_content="Hm, so.", thinking="Hm, so.")[0]
    prompt = expect(reference, asked, TOOLS, thinking)
    whole = expect(reference, [*asked, said], TOOLS, thinking | {"add_generation_prompt": False})
    assert whole.startswith(prompt)
    written = whole[len(prompt) :]
    ids = [reference.encode(each, add_special_tokens=False) for each in (prompt, written.rstrip())]
    [parts] = ask(tmp_path, [{"prompt": ids[0], "reply": ids[1], "tools": json.dumps(TOOLS)}])
    answer, reasoning, call, passed = ("".join(t for k, t in parts if k == i) for i in range(4))
    assert (answer, call, json.loads(passed)) == ("", "weather", arguments)
    assert reasoning == ("Hm, so." if "Hm, so." in written else "")


@pytest.mark.parametrize("name", TEMPLATES)
def test_no_message_spells_a_control_token(name, tmp_path):
    control = make_tokenizer(tmp_path, TEMPLATES[name]).get_added_vocab()

    def control_tokens(said):
        answers = ask(tmp_path, [request(*each, {}) for each in conversations(said)])
        return [[i for i in each.get("ids", []) if i in control.values()] for each in answers]

    # Templates take a message apart at these, or refuse it.
    spelled = "".join(each for each in control if "channel" not in each)
    assert control_tokens(spelled) == control_tokens("x")
