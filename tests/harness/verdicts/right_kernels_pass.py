"""A failure must mean wrong: the starters and the kernels in textbook/ pass on every seed.

A line `//  or  REFERENCE` in a file has it checked against that reference too.
"""

import random
import re
import shutil
import sys
import tempfile
from pathlib import Path

import harness

SEEDS = 100
FILES_AT_ONCE = 60  # the command takes 64
SAMPLED_FILES = 24  # in a run that does not take everything, on one seed


def write_textbook(folder, ending):
    textbook = Path(__file__).parent / "textbook"
    shutil.copy(textbook / "references.py", folder)
    for path in sorted(textbook.glob(f"*{ending}")):
        source = path.read_text()
        yield Path(shutil.copy(path, folder))
        other = re.search(r"^//  or +(.*)$", source, re.MULTILINE)
        if other:
            twin = folder / f"{path.stem}_python{ending}"
            twin.write_text(re.sub(r"(//@ reference) .*", rf"\1 {other[1]}", source))
            yield twin


def count_failures(paths, seed):
    failures = 0
    for path, rows in harness.check(paths, "--seed", seed).items():
        assert rows, path
        for row in rows:
            if row["status"] != "pass":
                failures += 1
                print(f"{path.name} {row['case']} --seed {seed}: {row.get('failure', row)}")
    return failures


def main(folder):
    paths = []
    for ending in harness.endings():
        paths += [*write_textbook(folder, ending), *harness.write_starters(folder, ending)]
    paths = [path for path in paths if harness.is_chosen(path)]
    if not paths:
        return harness.SKIPPED
    seeds = range(harness.SEED + harness.SHARD, harness.SEED + SEEDS, harness.SHARDS)
    if not harness.EVERYTHING:
        seeds = seeds[:1]
    if not harness.EVERYTHING and len(sys.argv) == 1:
        paths = random.Random(harness.SEED).sample(paths, min(SAMPLED_FILES, len(paths)))
    failures = 0
    for seed in seeds:
        for first in range(0, len(paths), FILES_AT_ONCE):
            failures += count_failures(paths[first : first + FILES_AT_ONCE], seed)
        print(f"seed {seed}: {len(paths)} files, {failures} failed cases so far", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(Path(name)))
