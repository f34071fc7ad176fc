routing:
  image: debian:trixie # A shell runner ignores it. A Docker or Kubernetes runner must be privileged.
  timeout: 20m
  before_script:
    - sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    - $sudo apt-get update
    - $sudo apt-get install -y --no-install-recommends ca-certificates frr git iproute2 procps python3-venv
    - python3 -m venv .venv
    - .venv/bin/pip install "$FABRICLAB_SOURCE"
    # Allow user namespaces, if the runner restricts them.
    - >-
      .venv/bin/fabriclab doctor || $sudo sysctl -e -w kernel.apparmor_restrict_unprivileged_userns=0
      kernel.unprivileged_userns_clone=1 user.max_user_namespaces=15000
  script:
    - |
      .venv/bin/fabriclab run lab.yml --out reports/run || failed=$?
      .venv/bin/fabriclab diff fabric.baseline lab.yml --out reports/diff
      exit "${failed:-0}"
  artifacts:
    when: always
    paths: [reports]
    reports:
      junit: reports/*/junit.xml
