name: aks-karpenter diff
description: Says which nodes a pull request would replace or remove, and fails when that is more than you allow.

inputs:
  path:
    description: The file or folder with the AKSNodeClasses and NodePools, from the repository's root.
    required: true
  kustomize:
    description: Whether to build the folder with kustomize.
    default: "false"
  base:
    description: The commit to compare with. By default the pull request's target, which needs a fetch-depth of 2.
    default: HEAD^1
  args:
    description: More flags for diff, such as thresholds, --snapshot FILE or --offline.
    default: ""
  comment:
    description: Whether to keep the report in a comment on the pull request. It needs the permission to write one.
    default: "true"

outputs:
  report:
    description: The path of the report, in Markdown.
    value: ${{ steps.diff.outputs.report }}

runs:
  using: composite
  steps:
    - name: Install the plugin
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH/../../.."
        npm ci
        mkdir -p "$RUNNER_TEMP/aks-karpenter"
        ln -sf "$PWD/dist/plugin/kubectl-aks_karpenter.js" "$RUNNER_TEMP/aks-karpenter/kubectl-aks_karpenter"
        echo "$RUNNER_TEMP/aks-karpenter" >> "$GITHUB_PATH"

    - name: Compare
      id: diff
      shell: bash
      env:
        DIFF_PATH: ${{ inputs.path }}
        DIFF_KUSTOMIZE: ${{ inputs.kustomize }}
        DIFF_BASE: ${{ inputs.base }}
        DIFF_ARGS: ${{ inputs.args }}
      run: |
        DIFF_REPORT=$(mktemp "$RUNNER_TEMP/aks-karpenter-diff.XXXXXX")
        export DIFF_REPORT
        echo "report=$DIFF_REPORT" >> "$GITHUB_OUTPUT"
        status=0
        bash "$GITHUB_ACTION_PATH/../diff.sh" || status=$?
        cat "$DIFF_REPORT" >> "$GITHUB_STEP_SUMMARY"
        exit "$status"

    - name: Comment
      if: ${{ !cancelled() && steps.diff.outputs.report && inputs.comment == 'true' && github.event.pull_request }}
      # The token of a pull request from a fork may not write, and the check's verdict does not depend on the comment.
      continue-on-error: true
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        COMMENTS: repos/${{ github.repository }}/issues
        NUMBER: ${{ github.event.pull_request.number }}
        REPORT: ${{ steps.diff.outputs.report }}
        MARK: "<!-- aks-karpenter diff ${{ inputs.path }} -->"
      run: |
        { echo "$MARK"; cat "$REPORT"; } > "$REPORT.comment"
        ours='.[] | select(.user.type == "Bot" and (.body | startswith(env.MARK))) | .id'
        id=$(gh api --paginate "$COMMENTS/$NUMBER/comments" --jq "$ours" | tail -n 1)
        if [ -n "$id" ]; then
          gh api --silent --method PATCH "$COMMENTS/comments/$id" --field "body=@$REPORT.comment"
        else
          gh api --silent "$COMMENTS/$NUMBER/comments" --field "body=@$REPORT.comment"
        fi
