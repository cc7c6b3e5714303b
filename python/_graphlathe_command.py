"""The `graphlathe` command. Importing the package would take longer than a small model does."""

import os
import signal
import sys

PROGRAM = os.path.join(os.path.dirname(__file__), "graphlathe/bin/graphlathe")


def main() -> None:
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(PROGRAM, ["graphlathe", *sys.argv[1:]])
