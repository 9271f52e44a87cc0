name: ggscope support table
description: Check or regenerate the page that shows which ggml backend supports which op.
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
    description: "`check` fails if the page is stale; `regenerate` rewrites it in the work tree."
    default: check
  upstream:
    description: "`true` for llama.cpp's layout."
    default: "false"

outputs:
  changed:
    description: "`true` if the page was stale or has been rewritten, otherwise `false`."
    value: ${{ steps.table.outputs.changed }}

runs:
  using: composite
  steps:
    - name: Build ggscope
      shell: bash
      run: '"$GITHUB_ACTION_PATH/.github/action/build"'
    # Inputs travel in the environment, so that a shell never reads them as code.
    - name: Make the table
      id: table
      shell: bash
      env:
        RESULTS: ${{ inputs.results }}
        PAGE: ${{ inputs.page }}
        MODE: ${{ inputs.mode }}
        UPSTREAM: ${{ inputs.upstream }}
      run: '"$GITHUB_ACTION_PATH/.github/action/table" "$RUNNER_TEMP/ggscope-build/ggscope"'
