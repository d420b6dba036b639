#!/usr/bin/env python3
"""Times Assay beside PyTorch's fastest path for each op, after checking that they agree.

Cases are written as on assay's command line; with none, a default list runs:

    scripts/compare_with_pytorch.py matmul m=1,8 n=4096 k=4096 w=q4_0 math=fast rms_norm rows=512

It exits with 1 if any case was wrong or failed, with 2 for bad usage, and with 3 for no device.
"""

import argparse
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

import torch

if importlib.util.find_spec("assay") is None:  # not installed, so use the checkout's
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))

import assay
from comparison.cases import DEFAULT_CASES, parse_cases
from comparison.rivals import Result, compare
from comparison.timing import REPLAYS

HEADER = """\
| op | case | variant | check | Assay µs | PyTorch µs | PyTorch's path | Assay ÷ PyTorch | notes |
| --- | --- | --- | --- | ---: | ---: | --- | ---: | --- |"""


def table_row(result: Result) -> str:
    times = ["", "", "", ""]
    if result.time_us is not None:
        times[0] = f"{result.time_us:.2f}"
    if result.time_us is not None and result.peers_us:
        path, peer_us = min(result.peers_us.items(), key=lambda peer: peer[1])
        times[1:] = f"{peer_us:.2f}", path, f"{result.time_us / peer_us:.2f}"
    check = result.status if result.error is None else f"{result.status} {result.error:.0e}"
    cells = [result.op, result.case, result.variant, check, *times, "; ".join(result.notes)]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def write_json(path: Path, report: dict[str, Any]) -> None:
    temporary = path.with_name(f".{path.name}.tmp")
    temporary.write_text(json.dumps(report, indent=1, allow_nan=False) + "\n")
    temporary.replace(path)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="OP[/VARIANT] name=value ...")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--json", type=Path, metavar="FILE", help="rewritten after every case")
    parser.add_argument("--no-dependent-launch", action="store_true", help="as PyTorch launches")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    try:
        cases = parse_cases(arguments.words or DEFAULT_CASES.split())
        if arguments.device.partition(":")[0] not in ("cuda", "cpu"):
            raise ValueError("--device must be cuda, cuda:N or cpu")
        if arguments.json:
            write_json(arguments.json, {})
        device = assay.Device(
            arguments.device,
            threads=torch.get_num_threads(),
            dependent_launch=not arguments.no_dependent_launch,
        )
    except (ValueError, OSError) as cause:
        parser.error(str(cause))
    except assay.Error as cause:
        parser.exit(3, f"{cause}\n")

    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("highest")  # no TF32
    if device.info.backend == "cuda":
        torch.cuda.set_device(device.info.id)
        torch.cuda.set_stream(torch.cuda.Stream())  # the default stream cannot be captured
    print(f"{device.info.name} ({device.info.details}), PyTorch {torch.__version__}.", end=" ")
    print(f"The median of {REPLAYS} replays.\n\n{HEADER}", flush=True)

    results: list[Result] = []
    for case in cases:
        results.append(compare(case, device, arguments.seed))
        print(table_row(results[-1]), flush=True)
        if arguments.json:
            report = {
                "assay": assay.__version__,
                "pytorch": torch.__version__,
                "device": device.info._asdict(),
                "dependent_launch": not arguments.no_dependent_launch,
                "seed": arguments.seed,
                "results": [vars(result) for result in results],
            }
            write_json(arguments.json, report)
    return 0 if all(result.status == "pass" for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
