"""Running the command on Python code, in the Python of the tests."""

import json
import os
import subprocess
import sys
from pathlib import Path

from assay._library import find_library

EXAMPLES = Path(__file__).parents[2] / "examples"
COMMAND = find_library().with_name("assay")


def run(*words, device="cpu"):
    """Gives the finished process, with the rows of its JSON as `rows`."""
    command = [COMMAND, *words, "--python", sys.executable, "--device", device, "--json", "-"]
    # On a busy machine, PyTorch's threads spend their time waiting for each other.
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    done.rows = json.loads(done.stdout)["results"] if done.stdout else []
    return done


def kinds(done):
    """What came of each row: pass, skip, or the kind of its failure."""
    return [row.get("failure", {}).get("kind", row["status"]) for row in done.rows]
