"""What the two proofs of the checker share: the command, the starters and their settings."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[3]
COMMAND = os.environ.get("ASSAY_COMMAND", str(PROJECT / "build" / "assay"))
EVERYTHING = os.environ.get("ASSAY_CHECK_ALL") == "1"
SEED = int(os.environ.get("ASSAY_TEST_SEED", "1"))
SHARD = int(os.environ.get("ASSAY_TEST_SHARD", "0"))
SHARDS = int(os.environ.get("ASSAY_TEST_SHARDS", "1"))
SKIPPED = 77


def assay(*arguments):
    return subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False
    )


def endings():
    """The kinds of kernel file for which there is a device."""
    wanted = os.environ.get("ASSAY_TEST_DEVICE", "")
    devices = assay("devices").stdout
    return [
        ending
        for ending, backend in [(".wgsl", "webgpu"), (".cu", "cuda")]
        if f"{backend}:0" in devices and (not wanted or wanted.startswith(backend))
    ]


def is_chosen(path):
    """The arguments, if there are any, are parts of the names of the kernels to take."""
    return len(sys.argv) == 1 or any(part in path.name for part in sys.argv[1:])


def check(paths, *options):
    """The rows of `assay check`, for each file."""
    done = assay("check", *paths, *options, "--python", sys.executable, "--json", "-")
    assert done.returncode in (0, 1), done.stderr
    rows = json.loads(done.stdout)["results"]
    return {path: [row for row in rows if row["variant"] == str(path)] for path in paths}


def shrunk(source):
    """The file with its first case, which is sized for timing, at an eighth of each long axis."""

    def shrink(number):
        return str(int(number[0]) // 8) if int(number[0]) >= 64 else number[0]

    first = re.search(r"^//@ case.*$", source, re.MULTILINE)
    smaller = re.sub(r"(?<==)\d+\b", shrink, first[0])
    return source[: first.start()] + smaller + source[first.end() :]


def write_starters(folder, ending):
    starters = PROJECT / "src" / "harness" / "kernel_file" / "starters"
    ops = sorted(path.stem for path in starters.glob("*.starter"))
    assert ops, starters
    paths = [folder / f"starter_{op}{ending}" for op in ops]
    for op, path in zip(ops, paths, strict=True):
        assert assay("new", op, path).returncode == 0, op
        path.write_text(shrunk(path.read_text()))
    return paths
