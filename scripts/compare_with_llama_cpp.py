"""Times a GGUF model on the CPU in Assay and in llama.cpp, which take turns.

Build llama.cpp for this processor (GGML_NATIVE=ON), and leave the machine idle. It runs with flash
attention and without, and the faster counts. Each figure is the median over the rounds.
"""

import argparse
import json
import os
import subprocess
from collections import defaultdict
from statistics import median
from typing import Any

PHASES = ("prefill", "decode")


def json_from(command: list[str]) -> Any:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError as error:
        raise SystemExit(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise SystemExit(f"{command[0]} exited with {done.returncode}:\n{done.stderr}")
    return json.loads(done.stdout)


def time_assay(model: str, threads: str) -> dict[str, float]:
    command = [os.environ.get("ASSAY_COMMAND", "build/assay"), "bench", "--model", model]
    report = json_from([*command, "--device", "cpu", "--threads", threads, "--json", "-"])
    return {phase: report["model"][f"{phase}_tok_per_s"] for phase in PHASES}


def time_llama(program: str, model: str, threads: str, flash: str) -> dict[str, float]:
    command = [program, "-m", model, "-t", threads, "-ngl", "0", "-fa", flash]
    tests = json_from([*command, "-p", "512", "-n", "128", "-r", "3", "-o", "json"])
    return {"prefill" if t["n_prompt"] else "decode": median(t["samples_ts"]) for t in tests}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--llama-bench", default="llama-bench", metavar="PROGRAM")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.threads < 1 or options.rounds < 1:
        parser.error("--threads and --rounds must be at least 1")

    threads = str(options.threads)
    rounds: dict[str, list[dict[str, float]]] = defaultdict(list)
    for _ in range(options.rounds):
        rounds["off"].append(time_llama(options.llama_bench, options.model, threads, "off"))
        rounds["assay"].append(time_assay(options.model, threads))
        rounds["on"].append(time_llama(options.llama_bench, options.model, threads, "on"))

    for phase in PHASES:
        rates = {name: [each[phase] for each in runs] for name, runs in rounds.items()}
        flash = max(("off", "on"), key=lambda name: median(run[phase] for run in rounds[name]))
        ours, theirs = rates["assay"], rates[flash]
        print(
            f"{phase}: Assay {median(ours):.1f} tokens a second ({min(ours):.1f} to "
            f"{max(ours):.1f}); llama.cpp {median(theirs):.1f} ({min(theirs):.1f} to "
            f"{max(theirs):.1f}), flash attention {flash}; "
            f"ratio {median(ours) / median(theirs):.2f}"
        )


if __name__ == "__main__":
    main()
