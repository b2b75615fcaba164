# Set the repository variable GPU_RUNNER to the label of a Linux runner with an NVIDIA GPU and driver.
# It needs no CUDA toolkit. Set CUDA_VERSION to 12 if `nvidia-smi` shows CUDA 12.
name: Nightly GPU

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Make this run the baseline that later nights are held to
        type: boolean
        default: false

permissions:
  actions: read
  contents: read

# Two runs on one card would disturb each other's timings.
concurrency: nightly-gpu

jobs:
  gpu:
    if: vars.GPU_RUNNER != ''
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - name: Choose the CUDA version
        env:
          VERSION: ${{ vars.CUDA_VERSION || '13' }}
        run: |
          case "$VERSION" in
            12 | 12.* | 13 | 13.*) echo "TENSORPROOF_EXTRA=cuda${VERSION%%.*}" >> "$GITHUB_ENV" ;;
            *) echo "::error::The variable CUDA_VERSION must be 12 or 13." && exit 2 ;;
          esac
      - name: Install
        run: python -m pip install tox && tox -e nightly --notest

      # Red nights are a part of the history too.
      - name: Find the history
        id: history
        uses: actions/github-script@v9
        with:
          result-encoding: string
          script: |
            const artifacts = await github.paginate(github.rest.actions.listArtifactsForRepo, {
              ...context.repo,
              name: "nightly-history",
              per_page: 100,
            });
            const ours = artifacts.filter(({ expired, workflow_run: run }) =>
              !expired && run.head_repository_id === run.repository_id &&
              `refs/heads/${run.head_branch}` === context.ref);
            ours.sort((first, second) => second.created_at.localeCompare(first.created_at));
            return ours[0]?.workflow_run.id ?? "";
      - name: Fetch the history
        if: steps.history.outputs.result != ''
        uses: actions/download-artifact@v8
        with:
          name: nightly-history
          path: build/history
          run-id: ${{ steps.history.outputs.result }}
          github-token: ${{ github.token }}

      - name: Check and time the kernels
        timeout-minutes: 8
        run: tox -e nightly --skip-pkg-install -- --commit="$GITHUB_SHA"

      - name: Judge the night against the history
        if: ${{ !cancelled() && hashFiles('build/nightly/report.json') != '' }}
        run: >-
          .tox/nightly/bin/python .github/keep_history.py build/nightly/report.json build/history
          ${{ inputs.accept && '--accept' || '' }}
      - name: Show the scoreboard
        if: ${{ !cancelled() && hashFiles('build/nightly/scoreboard.md') != '' }}
        run: cat build/nightly/scoreboard.md >> "$GITHUB_STEP_SUMMARY"
      # If the fetch failed there is no report, and the last history stays the newest.
      - name: Keep the history
        if: ${{ !cancelled() && hashFiles('build/nightly/report.json') != '' }}
        uses: actions/upload-artifact@v7
        with:
          name: nightly-history
          path: build/history
          retention-days: 90
          overwrite: true
      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: nightly-gpu
          path: build/nightly
          retention-days: 90
          overwrite: true
