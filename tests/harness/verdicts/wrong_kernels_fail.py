"""A pass must mean right: no mutant of a starter or example passes if its results really differ.

Whether they differ is decided here, with no reference and no bound of the checker's: a mutant that
passes is run beside its original on inputs of this file's own, and the outputs are compared.
"""

import collections
import random
import re
import shutil
import sys
import tempfile
from pathlib import Path

import harness
import mutation
import numpy

SAMPLED_MUTANTS = 60  # in a run that does not take everything
MUTANTS_AT_ONCE = 16
REAL_DIFFERENCE = 1e-4  # of a value's size plus its row's root mean square: 1,700 roundings
TENSOR = re.compile(r"^//@ (in|out|inout) +(\w+) +(\w+)\[.*\](.*)$", re.MULTILINE)

# Mutants that differ and may pass, by their kernel and their changed line.
LIKE_TANH = "near 0 it is off by a rounding of the cap, as WGSL allows tanh itself to be"
EXPLAINED = {
    ("starter_softcap", "s = t / t;"): LIKE_TANH,
    ("starter_softcap", "if (s < 0.0f) {"): LIKE_TANH,
}


def is_explained(original, mutant):
    return any(original.stem == name and mutant.after.endswith(line) for name, line in EXPLAINED)


def ramp(shape):
    return numpy.broadcast_to(numpy.linspace(-8, 8, shape[-1]), shape)


INPUTS = {
    "normal": lambda normal: normal,
    "small": lambda normal: normal * 1e-3,
    "large": lambda normal: normal * 30,
    "shifted": lambda normal: normal + 20,
    "negative": lambda normal: normal - 200,
    "rising": lambda normal: normal / 100 + ramp(normal.shape),
    "falling": lambda normal: normal / 100 - ramp(normal.shape),
    "tied": lambda normal: numpy.clip(numpy.round(normal), -1, 1),
}


class Bench:
    """Runs versions of one kernel on INPUTS, in each of its cases."""

    def __init__(self, original):
        self.original = original
        self.source = original.read_text()
        self.folder = original.with_name(original.name + ".runs")
        self.tensors = TENSOR.findall(self.source)
        self.outputs = [name for role, name, _, _ in self.tensors if role != "in"]
        self.cases = re.findall(r"^//@ case.*\n", self.source, re.MULTILINE)
        self.runs = [(case, kind) for case in range(len(self.cases)) for kind in INPUTS]
        self.write_inputs()
        self.expected = self.run(self.source)

    def write_inputs(self):
        """A dump gives the shapes, and the values of integers and of what has stated contents."""
        harness.check([self.original], "data=normal", "--dump", self.folder / "shapes")
        generator = numpy.random.default_rng(harness.SEED)
        for case, kind in self.runs:
            for role, name, storage, contents in self.tensors:
                if role == "out":
                    continue
                values = numpy.load(self.shapes(case) / f"{name}.npy")
                if storage not in ("i32", "u32") and not contents.strip():
                    values = INPUTS[kind](generator.normal(size=values.shape)).astype("float32")
                numpy.save(self.folder / f"{case}_{kind}_{name}.npy", values)

    def shapes(self, case):
        return self.folder / "shapes" / (str(case + 1) if len(self.cases) > 1 else "")

    def on_inputs(self, source, case, kind):
        """Its reference only has the right shapes, so its verdict means nothing."""

        def give_file(line):
            if line[1] == "out":
                return line[0]
            return f"{line[0].removesuffix(line[4])} file({case}_{kind}_{line[2]}.npy)"

        for other in self.cases:
            source = source if other == self.cases[case] else source.replace(other, "")
        files = [str(self.shapes(case) / f"{name}.expected.npy") for name in self.outputs]
        source = re.sub(r"(//@ reference) .*", r"\1 npy " + " ".join(files), source)
        return TENSOR.sub(give_file, source)

    def run(self, source):
        paths = [self.folder / f"{case}_{kind}{self.original.suffix}" for case, kind in self.runs]
        for path, run in zip(paths, self.runs, strict=True):
            path.write_text(self.on_inputs(source, *run))
        dumps = self.folder / "got"
        shutil.rmtree(dumps, ignore_errors=True)
        harness.check(paths, "--dump", dumps)
        return {
            (*run, name): numpy.load(dumps / str(index + 1) / f"{name}.got.npy").astype("float64")
            for index, run in enumerate(self.runs)
            for name in self.outputs
        }

    def difference(self, source):
        """The largest, as a share of the value's size and its row's, and where it is."""
        largest = (0.0, None)
        for key, got in self.run(source).items():
            expected = self.expected[key]
            assert numpy.isfinite(expected).all(), (self.original, key)
            size = abs(expected) + numpy.sqrt((expected**2).mean(-1, keepdims=True)) + 1e-30
            share = numpy.nan_to_num(abs(got - expected) / size, nan=numpy.inf).max()
            if share > largest[0]:
                largest = (share, key)
        return largest


def write_examples(folder, ending):
    """Those that are whole in one file, and that this device can run."""
    examples = harness.PROJECT / "examples" / "kernels"
    for script in examples.glob("*.py"):
        shutil.copy(script, folder)
    for path in sorted(examples.glob(f"*{ending}")):
        if "//@ case" in path.read_text():
            (folder / path.name).write_text(harness.shrunk(path.read_text()))
            yield folder / path.name


def try_mutants(original, mutants, counts):
    rows = harness.check([original], "--seed", harness.SEED)[original]
    if any(row["status"] == "skip" or "open source file" in str(row) for row in rows):
        print(f"{original.name} needs subgroups or the CUDA toolkit")
        return
    assert all(row["status"] == "pass" for row in rows), rows
    bench = None
    timeout = 20 if original.suffix == ".cu" else 5  # some mutants never end
    for first in range(0, len(mutants), MUTANTS_AT_ONCE):
        paths = {}
        for index, mutant in enumerate(mutants[first : first + MUTANTS_AT_ONCE]):
            path = original.with_name(f"mutant{index}{original.suffix}")
            path.write_text(mutant.source)
            paths[path] = mutant
        for path, rows in harness.check(
            paths, "--seed", harness.SEED, "--timeout", timeout
        ).items():
            kinds = {row["failure"]["kind"] for row in rows if row["status"] == "fail"}
            if kinds:
                counts["did not compile or end" if kinds == {"did_not_run"} else "failed"] += 1
                continue
            bench = bench or Bench(original)
            mutant = paths[path]
            share, where = bench.difference(mutant.source)
            if share <= REAL_DIFFERENCE:
                counts["differed by roundings" if share else "gave the same values"] += 1
                continue
            if is_explained(original, mutant):
                counts["explained"] += 1
                continue
            counts["SURVIVED"] += 1
            print(f"{original.name}:{mutant.line} passed, but differs by {share:.2g} on {where}")
            print(f"  - {mutant.before}\n  + {mutant.after}", flush=True)


def main(folder):
    originals = []
    for ending in harness.endings():
        originals += [*harness.write_starters(folder, ending), *write_examples(folder, ending)]
    originals = [path for path in originals if harness.is_chosen(path)]
    if not originals:
        return harness.SKIPPED
    chosen = [(path, each) for path in originals for each in mutation.mutants(path.read_text())]
    if not harness.EVERYTHING:
        chosen = random.Random(harness.SEED).sample(chosen, min(SAMPLED_MUTANTS, len(chosen)))
    counts = collections.Counter()
    for original in originals[harness.SHARD :: harness.SHARDS]:
        mutants = [mutant for path, mutant in chosen if path == original]
        if mutants:
            try_mutants(original, mutants, counts)
            print(f"after {original.name}: {dict(counts)}", flush=True)
    return 1 if counts["SURVIVED"] or not counts["failed"] else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(Path(name)))
