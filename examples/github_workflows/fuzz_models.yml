# For a repository with models in models/: fuzzes GraphLathe's passes on graphs derived from them.
# Set the repository variable GRAPHLATHE_URL to GraphLathe's git URL.
name: Fuzz the models

on:
  schedule:
    - cron: "0 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      GRAPHLATHE_URL: ${{ vars.GRAPHLATHE_URL }}
      GRAPHLATHE_FUZZ_DIR: ${{ github.workspace }}/fuzz-work
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/cache@v4
        with:
          path: fuzz-work/graphs
          key: corpus-${{ github.run_id }}
          restore-keys: corpus-
      - run: git clone --depth=1 "$GRAPHLATHE_URL" graphlathe
      - run: graphlathe/fuzz/run --seconds=600 --jobs=2 models/*.onnx
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: failures
          path: |
            fuzz-work/failures
            fuzz-work/*.log
