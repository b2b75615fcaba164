name: tensorproof
description: Judge a loader, writer, kernel, quantizer or optimizer, with annotations and a step summary

inputs:
  impl:
    description: What to judge, as --impl takes it
    required: true
  markers:
    description: An expression as for -m, such as "not property"
    default: ""
  known-failures:
    description: A file of failures to let through
    default: ""
  args:
    description: More options for the suite. Quotes group words, and a backslash is an ordinary character
    default: ""
  extras:
    description: The extras of tensorproof to install, with commas between them
    default: ""
  working-directory:
    description: The folder to run in, to which the other paths are relative
    default: .
  report:
    description: Where to write the JSON report. By default it goes to the runner's temporary folder
    default: ""

outputs:
  report:
    description: The absolute path of the JSON report, also after a failure
    value: ${{ steps.suite.outputs.report }}

runs:
  using: composite
  steps:
    # Into the job's own Python, which has the subject and its dependencies.
    - name: Install tensorproof
      shell: bash
      env:
        TENSORPROOF_EXTRAS: ${{ inputs.extras }}
      run: python -P -m pip install "$GITHUB_ACTION_PATH${TENSORPROOF_EXTRAS:+[$TENSORPROOF_EXTRAS]}"
    - name: Run the suite
      id: suite
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_IMPL: ${{ inputs.impl }}
        INPUT_MARKERS: ${{ inputs.markers }}
        INPUT_KNOWN_FAILURES: ${{ inputs.known-failures }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_REPORT: ${{ inputs.report }}
        # Git's bash on Windows would rewrite a value that looks like a list of paths, as exec:./dump does.
        MSYS2_ENV_CONV_EXCL: INPUT_
      run: exec python -P "$GITHUB_ACTION_PATH/.github/run_action.py"
