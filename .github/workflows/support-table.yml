name: Support table

on:
  push:
    branches: [main]
    paths: ["docs/ops/**", docs/ops.md, action.yml, ".github/**", "src/support/**", "src/reason/**"]
  pull_request:
    paths: ["docs/ops/**", docs/ops.md, action.yml, ".github/**", "src/support/**", "src/reason/**"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./
        with:
          results: docs/ops
          page: docs/ops.md
          mode: check
