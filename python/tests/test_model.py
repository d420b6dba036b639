import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from counting_model import write_model

import assay

TEMPLATE = "{{ messages[-1].content }}{{ last }}{{ tools[0].name if tools }}"


@pytest.fixture
def folder(tmp_path):
    write_model(tmp_path, TEMPLATE)
    return tmp_path


@pytest.fixture
def model(folder, cpu):
    return assay.Model(folder, cpu, context=100)


def test_tokenizer(folder):
    tokenizer = assay.Tokenizer(folder)
    assert (tokenizer.token_count, tokenizer.begin_token, tokenizer.can_chat) == (256, None, True)
    assert tokenizer.encode("a\0é") == [97, 0, 195, 169]
    assert tokenizer.decode(np.array([97, 0, 195, 169, 195])) == "a\0é\ufffd"
    assert tokenizer.encode("") == []
    said = [{"role": "user", "content": "é"}]
    assert tokenizer.render_chat(said, [{"name": "t"}], last="!") == "é!t"
    assert assay.Tokenizer(folder, chat_template="{{ messages | length }}").encode_chat(said) == [
        49
    ]
    with pytest.raises(assay.ArgumentError, match="not a token"):
        tokenizer.decode([2**32 + 97])
    with pytest.raises(assay.FileError, match="absent"):
        assay.Tokenizer(folder / "absent")


def test_logits(model):
    assert (model.info.architecture, model.info.vocab, model.info.types) == ("llama", 256, "f32")
    logits = model.logits("axz")
    assert logits.shape == (3, 256)
    assert bytes(logits.argmax(1).tolist()) == b"bya"
    assert np.array_equal(model.logits(list(b"axz")), logits)


def test_text_and_chat(model):
    assert list(model.stream("a", max_tokens=3)) == ["b", "c", "d"]
    assert model.generate([97], stop=["xy", "def"]) == "bc"
    assert len(model.generate("a")) == 100
    assert model.chat("a", max_tokens=2, variables={"last": "k"}) == "lm"
    with pytest.raises(TypeError, match="no setting 'temprature'"):
        model.stream("a", temprature=1)
    with pytest.raises(assay.ArgumentError, match="101 tokens do not fit"):
        model.generate("a" * 101)


def test_streams_overlap_and_end_when_dropped(model):
    threads = threading.active_count()
    first, second = model.stream("a"), model.stream("k")
    assert [next(each) for each in [first, second, first, second]] == list("blcm")
    del first, second
    assert threading.active_count() == threads
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(lambda letter: model.generate(letter, max_tokens=2), "akx")
    assert list(answers) == ["bc", "lm", "yz"]


def test_a_program_may_end_within_a_stream(folder):
    code = f"import assay; s = assay.Model({str(folder)!r}, 'cpu').stream('a'); next(s)"
    subprocess.run(
        [sys.executable, "-c", code], cwd=assay.__path__[0] + "/..", check=True, timeout=30
    )


def test_sampling_follows_the_model(folder, cpu):
    settings = {"do_sample": True, "temperature": 50.0, "repetition_penalty": 1.5}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    model = assay.Model(folder, cpu, quantize="q8_0")
    assert (model.info.types, model.sampling["top_k"]) == ("q8_0", 50)
    assert model.sampling["repetition_penalty"] == 1.5
    drawn = [model.generate("a", max_tokens=9, seed=seed) for seed in [1, 1, 2]]
    assert drawn[0] == drawn[1] != drawn[2]
    assert model.generate("a", max_tokens=9, min_p=0.99) == "bcdefghij"
    assert model.generate("a", max_tokens=9, temperature=0) == "bcdefghij"
