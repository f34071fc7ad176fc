name: Routing

on:
  pull_request:

permissions:
  contents: read

jobs:
  routing:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    env:
      FABRICLAB_SOURCE: ${{ vars.FABRICLAB_SOURCE }}
    steps:
      - uses: actions/checkout@v4
      - name: Install
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends frr iproute2 python3-venv
          python3 -m venv .venv
          .venv/bin/pip install "$FABRICLAB_SOURCE"
      - name: Allow user namespaces, if the runner restricts them
        run: >-
          .venv/bin/fabriclab doctor || sudo sysctl -e -w kernel.apparmor_restrict_unprivileged_userns=0
          kernel.unprivileged_userns_clone=1 user.max_user_namespaces=15000
      - name: Validate
        run: |
          .venv/bin/fabriclab run lab.yml --out reports/run || failed=$?
          .venv/bin/fabriclab diff fabric.baseline lab.yml --out reports/diff
          exit "${failed:-0}"
      - name: Summarise
        if: always()
        run: cat reports/*/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: routing
          path: reports
