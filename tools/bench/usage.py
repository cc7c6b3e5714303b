"""The time and peak memory of a whole process."""

from __future__ import annotations

import statistics
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# A child's peak memory includes its parent's, so this small process spawns the command.
PROBE = """
import os, signal, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
signal.alarm(300)
_, status, used = os.wait4(child, 0)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
sys.exit(status != 0)
"""

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_bytes: float  # Resident, of the largest process.


def run_once(command: Command) -> Usage:
    """Raises CalledProcessError if the command fails, or takes five minutes."""
    completed = subprocess.run(
        [sys.executable, "-I", "-S", "-c", PROBE, *command], check=True, capture_output=True
    )
    return Usage(*map(float, completed.stdout.split()))


def measure_usage(
    command: Command, output_directory: Path, max_runs: int = 5, seconds: float = 2
) -> Usage:
    """Returns the medians of `max_runs` runs, or of those that start within `seconds`.

    `output_directory` is emptied before each run, and keeps the files of the last.
    """
    samples: list[Usage] = []
    while len(samples) < max_runs and sum(usage.seconds for usage in samples) < seconds:
        for path in output_directory.iterdir():
            path.unlink()
        samples.append(run_once(command))
    return Usage(*map(statistics.median, zip(*(vars(u).values() for u in samples), strict=True)))
