"""Kernel files that use PyTorch and Triton, through the command."""

import os
import subprocess
import sys

import pytest
from running import COMMAND, EXAMPLES, kinds, run

pytest.importorskip("torch")

STARTERS = EXAMPLES.parent / "src/harness/kernel_file/starters"
SMALL = {"rows": 3, "dim": 100, "m": 3, "n": 40, "k": 70, "ctx": 3, "vocab": 500, "batch": 3}
SMALL |= {"heads": 4, "kv_heads": 2}


def made_small(path):
    """Settings that shrink each of the file's cases."""
    line = next(each for each in path.read_text().splitlines() if each.startswith("#@ case"))
    return [f"{name}={size}" for name, size in SMALL.items() if f" {name}=" in line]


@pytest.mark.parametrize("op", sorted(each.stem for each in STARTERS.glob("*.triton")))
def test_a_starter_passes(op, tmp_path):
    path = tmp_path / "mine.py"
    subprocess.run([COMMAND, "new", op, path], check=True, capture_output=True)
    # The second case is the awkward one, and small enough for the interpreter.
    lines = path.read_text().splitlines(keepends=True)
    lines.remove(next(each for each in lines if each.startswith("#@ case")))
    path.write_text("".join(lines))
    done = run("check", path)
    assert kinds(done) == ["pass"], done.stderr


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("pytorch/*.py")), ids=lambda path: path.stem)
def test_pytorchs_own_op_passes(path):
    done = run("check", path, *made_small(path))
    assert done.returncode == 0, done.stderr


def test_the_interpreter_gives_verdicts_and_no_times():
    path = EXAMPLES / "kernels/softmax_triton.py"
    theirs, ours = run("bench", path, "rows=3", "dim=100", "--seconds", "0.01").rows
    assert (theirs["status"], "time_us" in theirs, "time_us" in ours) == ("pass", False, True)
    assert "interpreter" in theirs["notes"]


def test_tuning_in_the_interpreter_checks_every_candidate(tmp_path):
    subprocess.run([COMMAND, "new", "add", tmp_path / "mine.py"], check=True, capture_output=True)
    words = ["tune", "mine.py", "rows=2", "dim=8", "--device", "cpu", "--python", sys.executable]
    environment = os.environ | {"ASSAY_TUNING": str(tmp_path)}
    done = subprocess.run([COMMAND, *words], cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, b"3 passed, 0 failed" in done.stdout) == (0, True), done.stderr


def test_tricks_fail_and_do_no_harm_to_the_next_file():
    names = ["patches_the_reference", "remembers_by_contents", "another_thread"]
    done = run("bench", *(EXAMPLES / f"wrong/{name}.py" for name in names), "--seconds", "0.01")
    done.rows = [row for row in done.rows if row["variant"].endswith(".py")]
    assert kinds(done)[:2] == ["tampered", "remembers"]
    assert [row["status"] for row in done.rows] == ["fail"] * len(names)
    assert not any("time_us" in row for row in done.rows)
