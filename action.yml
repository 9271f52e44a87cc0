name: ggscope
description: Keep the table of ggml's ops by backend up to date, or fail a job on a wrong result or a slower op.
branding:
  icon: grid
  color: green

inputs:
  results:
    description: Result files or folders of them, one on each line.
    default: docs/ops
  page:
    description: The Markdown page.
    default: docs/ops.md
  mode:
    description: >-
      `check` fails if the page is stale; `regenerate` rewrites it in the work tree; `verify` fails on a new wrong
      result or crash; `perf` fails on a slower case.
    default: check
  upstream:
    description: "`true` for llama.cpp's layout."
    default: "false"
  ggml:
    description: For `verify` and `perf`, the ggml build to test, such as a build folder.
    default: ""
  baseline:
    description: Earlier results of the same mode. For `verify`, the failures in it are accepted, and its passes must stay.
    default: ""
  against:
    description: For `perf`, another ggml build to time in turns with this one.
    default: ""
  arguments:
    description: Further words for `ggscope verify` or `ggscope perf`, one on each line.
    default: ""

outputs:
  results:
    description: The path of the CSV file that `verify` or `perf` wrote.
    value: ${{ steps.gate.outputs.results }}
  changed:
    description: "`true` if the page was stale or has been rewritten, otherwise `false`."
    value: ${{ steps.table.outputs.changed }}

runs:
  using: composite
  steps:
    - name: Build ggscope
      shell: bash
      env:
        MODE: ${{ inputs.mode }}
      run: '"$GITHUB_ACTION_PATH/.github/action/build"'
    # Inputs travel in the environment, so that a shell never reads them as code.
    - name: Make the table
      id: table
      if: inputs.mode != 'verify' && inputs.mode != 'perf'
      shell: bash
      env:
        RESULTS: ${{ inputs.results }}
        PAGE: ${{ inputs.page }}
        MODE: ${{ inputs.mode }}
        UPSTREAM: ${{ inputs.upstream }}
      run: '"$GITHUB_ACTION_PATH/.github/action/table" "$RUNNER_TEMP/ggscope-build/ggscope"'
    - name: Test the build
      id: gate
      if: inputs.mode == 'verify' || inputs.mode == 'perf'
      shell: bash
      env:
        MODE: ${{ inputs.mode }}
        GGML: ${{ inputs.ggml }}
        BASELINE: ${{ inputs.baseline }}
        AGAINST: ${{ inputs.against }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/.github/action/gate" "$RUNNER_TEMP/ggscope-build/ggscope"'
