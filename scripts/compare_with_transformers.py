"""Compares Assay's logits for a real model with those of transformers in float32.

    pip install torch transformers
    python scripts/compare_with_transformers.py MODEL TEXT_FILE [OPTION OF assay run ...]

MODEL is a Hugging Face folder. The exit status is 1 if a logit differs by more than 0.001.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers

TOLERANCE = 1e-3


def main(folder: str, text_file: str, *options: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "logits.npy"
        command = [os.environ.get("ASSAY_COMMAND", "build/assay"), "run", folder, "--raw"]
        command += ["-f", text_file, "--logits", str(path), "math=exact", "kv=f32", *options]
        subprocess.run(command, check=True)
        ours = np.load(path)

    text = Path(text_file).read_bytes().decode("utf-8-sig")
    text = text.removesuffix("\r\n" if text.endswith("\r\n") else "\n")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        theirs = model(**tokenizer(text, return_tensors="pt")).logits[0].numpy()
    if ours.shape != theirs.shape:
        print(f"Assay's logits are {ours.shape}, and those of transformers {theirs.shape}")
        return 1
    worst = np.abs(ours - theirs).max()
    agreeing = (ours.argmax(axis=1) == theirs.argmax(axis=1)).sum()
    print(f"worst difference {worst:.1e}; the best token agrees at {agreeing} of {len(ours)}")
    return 0 if worst <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) >= 3 else __doc__)
