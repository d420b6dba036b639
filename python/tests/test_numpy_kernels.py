"""Kernel files and assay.check, as far as NumPy alone can go."""

import json
import subprocess
import sys

import numpy as np
import pytest
from running import COMMAND, kinds, run

import assay

LINES = """\
#@ case      rows=5 dim=33
#@ in        a f32[rows, dim]
#@ in        b f32[rows, dim]
#@ out       y f32[rows, dim]
#@ reference add
"""


@pytest.fixture
def kernel(tmp_path):
    def write(body, lines=LINES, name="kernel.py"):
        (tmp_path / name).write_bytes((lines + body).encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "body",
    [
        "def add(a, b):\n    return a + b",
        "def add(b, a):\n    return {'y': a + b}",
        "def add(a, b, y, rows, scale=1):\n    y[:rows] = (a + b) * scale",
        "def add(**all):\n    all['y'][...] = all['a'] + all['b']",
        "#@ entry add\ndef other(): ...\ndef add(a, b):\n    return f'{{ 7 // 2 }}' and a + b",
        "def add(a, b, **rest):\n    return a + b",
        "def add(a, b, y):\n    return a + b",
        "def add(a, b, y):\n    y[...] = a + b\n    return y",
        "def add(a, b, y):\n    y[...] = a + b\n    return y.sum(1)",
        "def add(a, b):\n    '''As in:\nimport torch\n'''\n    return a.copy('C') + b",
        "def add(a, b):\n    return a.copy('C') + b\nif __name__ == '__main__':\n\n  import torch",
        "#@ scratch t f32[dim] zeros\ndef add(a, b, t):\n    t += 1\n    return (a + b) * t",
    ],
)
def test_a_function_asks_by_name_and_returns_the_rest(kernel, body):
    assert kinds(run("check", kernel(body))) == ["pass"]


def test_a_file_may_be_saved_as_editors_and_formatters_do(kernel):
    lines = "\ufeff" + LINES.replace("#@ in", "# @ in").replace("dim=33", "dim=33  # odd")
    body = (
        "#@functools.cache\n# @triton.jit\n# @param a the first\ndef add(a, b):\n    return a + b\n"
    )
    path = kernel(body.replace("\n", "\r\n"), lines.replace("\n", "\r\n"), "my copy.py")
    assert kinds(run("check", path)) == ["pass"]


def test_the_lines_may_be_in_a_file_of_their_own(kernel):
    kernel("def add(a, b):\n    return a + b", "", "copy.py")
    lines = kernel("//@ source copy.py\n", LINES.replace("#@", "//@"), "add.assay")
    assert kinds(run("check", lines)) == ["pass"]


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("def add(a, b, y):\n    y[:, :-1] = (a + b)[:, :-1]", "never_written", "last column"),
        ("def add(a, b):\n    a + b", "never_written", "ask for or return y"),
        ("def add(a, b):\n    return (a + b).T", "wrong", "returned float32[33, 5]"),
        ("def add(a, b, y):\n    return a - b", "wrong", "values are wrong"),
        ("def add(a, b, y):\n    y[...] = a + b\n    return a - b", "wrong", "other values"),
        ("def add(a, b):\n    a += b\n    return a", "input_changed", "input a"),
        ("def add(a, b):\n    return a + c", "did_not_run", "kernel.py:7: NameError"),
        ("def add(a, b:", "did_not_run", "SyntaxError"),
        ("def add(a, b):\n    raise SystemExit(0)", "did_not_run", "SystemExit"),
        ("import os\ndef add(a, b):\n    os._exit(0)", "did_not_run", "ended with status 0"),
        ("import time\ntime.monotonic = float\ndef add(a, b): ...", "tampered", "time.monotonic"),
        (
            "#@ scratch t f32[4]\nimport numpy as np\ndef add(a, b, t):\n"
            "    np.lib.stride_tricks.as_strided(t, [5])[4] = 0\n    return a + b",
            "out_of_bounds",
            "outside t",
        ),
    ],
)
def test_a_wrong_function_is_one_failed_row(kernel, body, kind, words):
    done = run("check", kernel(body))
    assert (done.returncode, kinds(done)) == (1, [kind])
    assert words in done.rows[0]["failure"]["message"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("def add(a, c): ...", "asks for 'c', but there are only a, b, y"),
        ("def add(a): ...\ndef sub(a): ...", "the functions add, sub"),
        ("#@ entry plus\ndef add(a): ...", "kernel.py:6: the source has the functions add"),
        ("#@ grid 4\ndef add(a): ...", "kernel.py:6: Python takes no `grid`"),
        ("#@ refrence add\ndef add(a): ...", "unknown keyword 'refrence'"),
    ],
)
def test_a_mistake_in_the_lines_is_bad_usage(kernel, body, words):
    done = run("check", kernel(body))
    assert done.returncode == 2
    assert words in done.stderr


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("def add(a, *, c): ...", "asks for 'c', but there are only a, b, y"),
        ("def add(a): ...\ndef sub(a): ...", "the functions add, sub"),
        ("import triton\n@triton.jit\ndef add(a): ...", "has no function"),
        ("import triton\n@triton.jit\ndef k(p): ...\ndef add(a, c=1, *more, **rest): ...", ""),
        ("def add(c): ...\nadd = lambda a: a", ""),
    ],
)
def test_compiling_alone_checks_the_entry(kernel, body, words):
    command = [COMMAND, "check", kernel(body), "--compile-only", "--python", sys.executable]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, words in done.stderr) == (2 if words else 0, True), done.stderr


def test_the_lines_of_c_are_named(kernel):
    done = run("check", kernel("def add(a, b): ...", LINES.replace("#@", "//@")))
    assert "kernel.py:1: in Python these lines begin with `#@`" in done.stderr


def test_an_overflow_that_does_no_harm_brings_no_warning(kernel):
    path = kernel("def add(a, b):\n    (a + 2) * 3e38 * 3e38\n    return a + b")
    done = run("check", path)
    assert (kinds(done), "Warning" in done.stderr) == (["pass"], False)


def test_what_is_returned_for_an_output_that_was_asked_for_is_timed(kernel):
    done = run("bench", kernel("def add(a, b, y):\n    return a + b"), "--seconds", "0.01")
    assert (kinds(done)[0], "time_us" in done.rows[0]) == ("pass", True)


def test_a_hang_does_not_end_the_sweep(kernel):
    path = kernel("def add(a, b, rows):\n    while rows == 2: ...\n    return a + b")
    assert kinds(run("check", path, "rows=2,3", "--timeout", "3")) == ["did_not_run", "pass"]


def test_a_missing_python_is_named(kernel):
    command = [COMMAND, "check", kernel("def add(a, b): ..."), "--python", "no-such-python"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "cannot start no-such-python" in done.stderr


def test_a_file_is_timed_beside_the_librarys_choice(kernel):
    path = kernel("import time\ndef add(a, b):\n    time.sleep(0.002)\n    return a + b")
    theirs, ours = assay.bench(path, device="cpu", seconds=0.01)
    assert (theirs.subject, theirs.status, ours.status) == (str(path), "pass", "pass")
    assert theirs.time_us > 2000


def test_a_file_that_stops_working_once_it_is_checked_gets_no_time(kernel):
    body = "calls = []\ndef add(a, b):\n    calls.append(print('call'))\n    return {}"
    checked = run("check", kernel(body.format("a + b"))).stderr.count("call\n")
    path = kernel(body.format(f"a + b if len(calls) <= {checked} else a"))
    done = run("bench", path, "--seconds", "0.01")
    assert (kinds(done)[0], "time_us" in done.rows[0]) == ("wrong", False)
    assert "after timing" in done.stderr


FLASH_ATTENTION = """\
#@ case      rows=128 heads=2 head_dim=64 lost=0,1
#@ in        q f16[heads, rows, head_dim]
#@ in        k f16[heads, rows, head_dim]
#@ in        v f16[heads, rows, head_dim]
#@ out       y f16[heads, rows, head_dim]
#@ reference attention causal=1 {}
#@ math      fast
import numpy as np

def attend(q, k, v, rows, head_dim, lost):
    seen = np.tri(rows, dtype=bool)
    seen[-1, 70] = not lost
    scores = np.where(seen, np.float32(q) @ np.float32(k).mT / head_dim**0.5, -np.inf)
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    sums = np.float32(np.float16(shares)) @ np.float32(v)
    return np.float16(sums / shares.sum(-1, keepdims=True))
"""


LONG_DECODE = """\
#@ case      ctx=32768 head_dim=128 kept=1,0
#@ in        q f16[1, 1, head_dim]
#@ in        k f16[ctx, 1, head_dim]
#@ in        v f16[ctx, 1, head_dim]
#@ out       y f16[1, 1, head_dim]
#@ reference attention q=q key_cache=k value_cache=v out=y
#@ math      fast
import numpy as np

def attend(q, k, v, head_dim, kept):
    scores = np.float32(q[0]) @ np.float32(k[:, 0]).T / head_dim**0.5
    shares = np.exp(scores - scores.max())
    return np.float16(kept * shares @ np.float32(v[:, 0]) / shares.sum())[None]
"""


def test_a_case_is_checkable_if_zeros_fail_only_on_average(kernel):
    assert kinds(run("check", kernel(LONG_DECODE, ""))) == ["pass", "wrong_on_average"]


def test_attention_may_round_its_shares_to_f16_but_not_lose_a_key(kernel):
    operands = {"q": "q", "key_cache": "k", "value_cache": "v", "out": "y"}
    pairs = " ".join(f"{operand}={name}.axes(1, 0, 2)" for operand, name in operands.items())
    assert kinds(run("check", kernel(FLASH_ATTENTION.format(pairs), ""))) == ["pass", "wrong"]


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.fixture
def x():
    return np.random.default_rng().random((7, 300), np.float32)


def test_another_order_of_evaluation_passes(x):
    def by_logarithm(x):
        shifted = x - x.max(-1, keepdims=True)
        return np.exp(shifted - np.log(np.exp(shifted).cumsum(-1)[:, -1:]))

    before = x.copy()
    assay.check(by_logarithm, softmax, [x]).require()
    assert (x == before).all()


def test_a_fault_that_the_examples_hide_is_found(x):
    [result] = assay.check(lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True), softmax, [x])
    assert result.kind == "not_finite"
    assert "on data=offset" in result.message


def test_a_failure_reads_well_under_pytest(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import assay, numpy as np\n"
        "def test_mine():\n"
        "    x = np.linspace(1, 2, 64).reshape(4, 16)\n"
        "    assert assay.check(lambda x: np.where(x == x[:, -1:], 0, x), np.abs, [x], seed=5)\n"
    )
    command = [sys.executable, "-m", "pytest", "-o", f"pythonpath={assay.__path__[0]}/..", "."]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "FAIL: 4 of 64 values are wrong; worst out[" in shown
    assert "they are in the last column (seed=5)" in shown


def test_require_gives_the_functions_own_traceback(x):
    with pytest.raises(AssertionError, match="ZeroDivisionError") as raised:
        assay.check(lambda x: 1 // 0, softmax, [x]).require()
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


def test_a_reference_that_fails_is_an_error(x):
    with pytest.raises(assay.ArgumentError, match=r"the reference: .*KeyError"):
        assay.check(softmax, lambda x: {}[0], [x])


def test_swapped_arguments_are_named(x):
    with pytest.raises(assay.ArgumentError, match="the order is kernel, reference, inputs"):
        assay.check(softmax, [x], softmax)


def test_an_interrupt_reaches_the_caller(x):
    def interrupted(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        assay.check(interrupted, softmax, [x])


def test_results_are_written_as_the_command_writes_them(x, tmp_path):
    results = assay.bench(softmax, softmax, [x], seconds=0.01)
    ratio = results[0].fields["reference_us"] / results[0].time_us
    assert results[0].speed_up == pytest.approx(ratio)
    for name in "a.json", "a.csv", "a.html":
        results.write(tmp_path / name)
    assert json.loads((tmp_path / "a.json").read_text())["results"] == results.fields["results"]
    header, row = (tmp_path / "a.csv").read_text().splitlines()
    assert header.endswith(",speed_up")
    assert float(row.rpartition(",")[2]) == pytest.approx(results[0].speed_up, 1e-4)
    assert "speed-up" in (tmp_path / "a.html").read_text()
    (tmp_path / "mine.csv").write_text("a,b\n")
    with pytest.raises(assay.FileError, match="left as it is"):
        results.write(tmp_path / "mine.csv")
