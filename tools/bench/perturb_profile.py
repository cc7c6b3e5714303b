"""Prints a deliberately wrong target profile, which stands in for a CPU that is not at hand.

Usage: python -m tools.bench.perturb_profile PROFILE.json SEED

Each rate is multiplied or divided by a random factor of up to 3.
"""

from __future__ import annotations

import json
import random
import sys
from pathlib import Path

MAX_FACTOR = 3


def main(path: str, seed: str) -> None:
    profile = json.loads(Path(path).read_bytes())
    generator = random.Random(int(seed))
    for rates in profile["kernels"].values():
        for term in rates:
            rates[term] *= MAX_FACTOR ** generator.uniform(-1, 1)
    print(json.dumps(profile | {"name": f"{profile['name']}, seed {seed}", "measured": False}))


if __name__ == "__main__":
    main(*sys.argv[1:])
