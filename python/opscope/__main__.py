"""The `opscope` command, which is a program inside the package."""

import os
import signal
import sys

from ._runtime import TREE


def main() -> None:
    # Python ignores these, and the recorded program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    arguments = sys.argv[1:]
    if arguments[:1] in (["doctor"], ["prepare"]) and not any(
        word.startswith("--python") for word in arguments
    ):
        arguments += ["--python", sys.executable]
    os.execv(os.path.join(TREE, "bin", "opscope"), ["opscope", *arguments])


if __name__ == "__main__":
    main()
