#!/usr/bin/env bash
# Compares a folder of the checkout with the same folder at an earlier commit, and writes the answer as Markdown.
# It exits as `kubectl aks-karpenter diff` does: 0 passes, 1 does not, 2 is an error.
#
#   DIFF_PATH       the file or folder, from the repository's root
#   DIFF_REPORT     the file to write
#   DIFF_BASE       the earlier commit; by default the first parent, which for a pull request's merge is its target
#   DIFF_KUSTOMIZE  "true" to build the folder with kustomize
#   DIFF_ARGS       more flags, with white space between
set -euo pipefail
trap 'exit 2' ERR

fail() {
  printf '### The check could not run\n\n' >"$report"
  # Indented, so that text from the pull request's files stays text.
  printf '%s\n' "$1" | head -n 100 | cut -c 1-500 | sed 's/^/    /' >>"$report" || true
  echo "The check could not run; the report says why." >&2
  exit 2
}

path=${DIFF_PATH:-}
base=${DIFF_BASE:-HEAD^1}
report=${DIFF_REPORT:-aks-karpenter-diff.md}
[[ $report == /* ]] || report=$PWD/$report
[[ -n $path ]] || fail "No path was given."
root=$(git rev-parse --show-toplevel) || fail "This is not a git checkout."
cd "$root"
commit=$(git rev-parse --verify --quiet --end-of-options "$base^{commit}") ||
  fail "There is no commit $base in this checkout; fetch with a depth of 2 or more."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/base" "$scratch/empty"
# The whole tree, since a kustomization may reach outside its folder.
GIT_INDEX_FILE=$scratch/index git --work-tree="$scratch/base" checkout --quiet "$commit" -- . ||
  fail "Commit $base could not be checked out."

now=./$path
was=$scratch/base/$path
[[ -e $now || -e $was ]] || fail "There is no $path, neither now nor in $base."
[[ -e $now ]] || now=$scratch/empty
[[ -e $was ]] || was=$scratch/empty
source=--filename
[[ ${DIFF_KUSTOMIZE:-} != true ]] || source=--kustomize
read -r -d '' -a more <<<"${DIFF_ARGS:-}" || true

status=0
kubectl-aks_karpenter diff --recursive "$source=$now" "--base=$was" ${more[@]+"${more[@]}"} --output=markdown \
  >"$report" 2>"$scratch/errors" || status=$?
((status <= 1)) && [[ -s $report ]] || fail "$(cat "$scratch/errors")"
# Only the verdict: a runner takes some lines of a log for commands, and the rest quotes the pull request's files.
head -n 1 "$report"
exit "$status"
