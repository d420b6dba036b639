"""The `assay` command that pip installs, and `python -m assay`."""

import os
import signal
import sys
from pathlib import Path

from ._library import find_library


def main() -> None:
    command = find_library().with_name("assay")
    if not command.is_file():
        sys.exit(
            "assay: the package was built without Jansson, PCRE2 or utf8proc, so it has no "
            "command; run `assay-setup package`, and install it again"
        )
    # So that kernel files and references run in this environment, even if it is not activated.
    folders = [str(Path(sys.executable).parent), *os.get_exec_path()]
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(command, ["assay", *sys.argv[1:]], os.environ | {"PATH": os.pathsep.join(folders)})


if __name__ == "__main__":
    main()
