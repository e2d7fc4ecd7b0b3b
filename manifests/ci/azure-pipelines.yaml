# For the repository that has your pools. In Azure Repos, require it through a branch policy's build validation.
trigger: none
pr: [main]

resources:
  repositories:
    # Where you keep aks-karpenter.
    - repository: plugin
      type: git
      name: aks-karpenter

pool:
  vmImage: ubuntu-latest

steps:
  - checkout: self
    path: cluster
    fetchDepth: 2
  - checkout: plugin
    path: plugin

  - bash: npm ci && npm pack && npm install --global ./aks-karpenter-*.tgz
    displayName: Install the plugin
    workingDirectory: $(Pipeline.Workspace)/plugin

  - bash: |
      status=0
      bash ../plugin/manifests/ci/diff.sh || status=$?
      echo "##vso[task.uploadsummary]$DIFF_REPORT"
      exit "$status"
    displayName: Which nodes would this replace or remove?
    workingDirectory: $(Pipeline.Workspace)/cluster
    env:
      DIFF_PATH: clusters/prod
      # With a kubeconfig or a snapshot, use thresholds instead: --snapshot prod.json --max-replaced 10%
      DIFF_ARGS: --offline
      DIFF_REPORT: $(Agent.TempDirectory)/nodes.md
