import functools
import json
import os
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from tokenizer_kinds import KINDS

BUILD = Path(os.environ.get("ASSAY_BUILD", "build")).resolve()
PUBLISHED = {
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"),
    "gpt2": ("openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e"),
}
# Further Hugging Face folders to hold to the same tests, separated by colons.
OTHERS = [each for each in os.environ.get("ASSAY_TOKENIZERS", "").split(":") if each]


def ask(path, requests):
    """See tokenize.c."""
    command = [BUILD / "tests/tokenize", path]
    done = subprocess.run(command, input=json.dumps(requests).encode(), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    @functools.cache
    def find_or_make(name):
        if name in OTHERS:
            return Path(name)
        if name in PUBLISHED:
            files = ["tokenizer.json", "tokenizer_config.json", "config.json"]
            repository, revision = PUBLISHED[name]
            return Path(snapshot_download(repository, revision=revision, allow_patterns=files))
        folder = tmp_path_factory.mktemp(name)
        tokenizer, settings = KINDS[name]()
        tokenizer.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        return folder

    return find_or_make


@pytest.fixture(params=[*PUBLISHED, *KINDS, *OTHERS])
def folder(request, folder_of):
    return folder_of(request.param)
