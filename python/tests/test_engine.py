import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from counting_model import write_model

import assay


@pytest.fixture
def model(tmp_path, cpu):
    write_model(tmp_path)
    return assay.Model(tmp_path, cpu, context=100)


def test_many_prompts_are_answered_in_order(model):
    engine = assay.Engine(model, sequences=2, chunk=8)
    assert engine.info[:-1] == (100, 2, 8, 14, 16, "bf16")
    said = [{"role": "user", "content": "p"}]
    answers = engine.generate(["a", list(b"xyzk"), said, "w" * 98], max_tokens=4, stop="no")
    assert [each.text for each in answers] == ["bcde", "lm", "qrst", "xy"]
    assert [each.finish for each in answers] == ["max_tokens", "stop", "max_tokens", "context"]
    assert (answers[1].tokens, answers[1].logprobs) == (list(b"lmno"), [])
    assert engine.generate(["w" * 40], max_tokens=1)[0].usage == (40, 32, 1)
    counts = engine.counts
    assert (counts.finished, counts.cached_tokens, counts.failed, counts.pages_used) == (
        5,
        32,
        0,
        0,
    )


def test_steps_give_events_until_a_request_is_cancelled(model):
    engine = assay.Engine(model, kv="f8_e4m3")
    first, second = engine.add("a", top_logprobs=2), engine.add("k")
    one, other = engine.step()
    assert (one.request, one.token, one.text, one.finish) == (first, ord("b"), "b", None)
    logits = model.logits("a")[0]
    wanted = logits[ord("b")] - math.log(sum(map(math.exp, logits)))
    assert one.logprob == pytest.approx(wanted, abs=1e-4)
    assert (len(one.top_logprobs), one.top_logprobs[ord("b")]) == (2, one.logprob)
    assert (other.request, other.logprob, other.top_logprobs) == (second, None, {})
    with pytest.raises(assay.Error, match="would be lost"):
        engine.generate(["a"])
    assert [engine.cancel(first), engine.cancel(first)] == [True, False]
    assert [each.text for each in engine.step()] == ["m"]
    engine.cancel(second)
    assert (engine.is_busy, engine.step(), engine.counts.cancelled) == (False, [], 2)


def test_a_bad_request_leaves_nothing_behind(model):
    engine = assay.Engine(model)
    with pytest.raises(assay.ArgumentError, match="no room for an answer"):
        engine.generate(["a", "a" * 100])
    with pytest.raises(TypeError, match="no setting 'speculate'"):
        engine.add("a", speculate=True)
    with pytest.raises(assay.ArgumentError, match="not one string"):
        engine.generate("abc")
    for one_prompt in [[5, 6], [{"role": "user", "content": "a"}]]:
        with pytest.raises(assay.ArgumentError, match="a list of such prompts"):
            engine.generate(one_prompt)
    with pytest.raises(assay.ArgumentError, match="top_logprobs counts"):
        engine.add("a", logprobs=3)
    assert not engine.is_busy


def test_threads_take_turns_and_tokens_need_no_tokenizer(model, tmp_path):
    (tmp_path / "tokenizer.json").unlink()
    engine = assay.Engine(model, text=False)
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(lambda byte: engine.generate([[byte]], max_tokens=2)[0], b"akx")
    assert [(each.text, bytes(each.tokens)) for each in answers] == [
        ("", b"bc"),
        ("", b"lm"),
        ("", b"yz"),
    ]
