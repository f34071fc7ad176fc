name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      # The tests also start labs as an ordinary user.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo .ci/run

  containerlab:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      VERSION: 0.79.0
    steps:
      - uses: actions/checkout@v4
      - name: Install containerlab
        run: |
          cd "$RUNNER_TEMP"
          curl -fsSLO "https://github.com/srl-labs/containerlab/releases/download/v$VERSION/containerlab_${VERSION}_linux_amd64.deb"
          sudo apt-get install -y "./containerlab_${VERSION}_linux_amd64.deb"
      - name: Test against it, with no skips
        run: >-
          sudo CI=true FABRICLAB_TEST_CONTAINERLAB=required
          sh -euc '. .ci/prepare; .ci/with-docker .venv/bin/pytest tests/containers'
