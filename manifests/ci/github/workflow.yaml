# For .github/workflows/ of the repository that has your pools. Put where you keep aks-karpenter in place of OWNER.
name: nodes
on: pull_request

permissions:
  contents: read
  pull-requests: write

jobs:
  diff:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: OWNER/aks-karpenter/manifests/ci/github@main
        with:
          path: clusters/prod
          # With a kubeconfig or a snapshot, use thresholds instead: --snapshot prod.json --max-replaced 10%
          args: --offline
