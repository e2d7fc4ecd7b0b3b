import { lastApplied, valueAt } from "../../../shared/api/last-applied.ts";
import type { NodePool } from "../../../shared/api/nodepool.ts";

/** Each tool, by the labels and annotations that it leaves and by its field manager. The more specific come first. */
const TOOLS = [
  {
    keys: /^argocd\.argoproj\.io\//,
    manager: /^argocd/,
    undoes: "Argo CD will undo this at its next sync; ignore spec.disruption.budgets there, or commit the budget",
  },
  {
    keys: /^(kustomize|helm)\.toolkit\.fluxcd\.io\/name$/,
    manager: /^(kustomize|helm)-controller$/,
    undoes: "Flux will undo this when it next reconciles; suspend it first, or commit the budget",
  },
  {
    keys: /^meta\.helm\.sh\/release-name$/,
    manager: /^helm$/,
    undoes: "Helm may undo this at the next upgrade; add the budget to the release",
  },
  { keys: /^$/, manager: /^Terraform$/, undoes: "Terraform will undo this at its next apply; add the budget there" },
];

/** Who will put the pool's budgets back, and what to do about it. */
export function whoWillUndo(pool: NodePool): string | undefined {
  const { labels, annotations, managedFields = [] } = pool.metadata;
  const keys = Object.keys({ ...labels, ...annotations });
  const tool = TOOLS.find(
    (tool) =>
      keys.some((key) => tool.keys.test(key)) || managedFields.some(({ manager = "" }) => tool.manager.test(manager)),
  );
  if (tool) return tool.undoes;
  const isApplied =
    valueAt(lastApplied(pool), ["spec", "disruption", "budgets"]) ||
    managedFields.some(
      ({ operation, fieldsV1 }) => operation === "Apply" && valueAt(fieldsV1, ["f:spec", "f:disruption", "f:budgets"]),
    );
  return isApplied ? "its manifest sets budgets, so applying that again will undo this" : undefined;
}
