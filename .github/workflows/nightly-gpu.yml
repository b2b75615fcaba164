# Set the repository variable GPU_RUNNER to the label of a Linux runner with an NVIDIA GPU and driver.
# It needs no CUDA toolkit.
name: Nightly GPU

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Skip the comparison, and make this run the baseline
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
      - name: Install
        run: python -m pip install tox && tox -e nightly --notest

      - name: Check and time the kernels
        timeout-minutes: 8
        run: tox -e nightly --skip-pkg-install

      - name: Find the last good run
        id: baseline
        if: ${{ !cancelled() && !inputs.accept }}
        uses: actions/github-script@v9
        with:
          result-encoding: string
          script: |
            const { data } = await github.rest.actions.listWorkflowRuns({
              ...context.repo,
              workflow_id: "nightly-gpu.yml",
              branch: context.ref.replace("refs/heads/", ""),
              status: "success",
              per_page: 1,
            });
            return data.workflow_runs[0]?.id ?? "";
      - name: Fetch its report
        if: ${{ !cancelled() && steps.baseline.outputs.result != '' }}
        uses: actions/download-artifact@v8
        with:
          name: nightly-gpu
          path: build/baseline
          run-id: ${{ steps.baseline.outputs.result }}
          github-token: ${{ github.token }}
      - name: Compare
        if: ${{ !cancelled() && hashFiles('build/baseline/report.json') != '' }}
        run: .tox/nightly/bin/tensorproof compare build/baseline/report.json build/nightly/report.json

      - name: Write the scoreboard
        if: ${{ !cancelled() && hashFiles('build/nightly/report.json') != '' }}
        run: >-
          .tox/nightly/bin/tensorproof report build/nightly/report.json
          --html build/nightly/scoreboard.html >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: nightly-gpu
          path: build/nightly
          retention-days: 90
          overwrite: true
