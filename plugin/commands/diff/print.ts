import { describeValue } from "../../../shared/disruption/drift/cause.ts";
import type { ObjectPreview, PoolPreview, Preview } from "../../../shared/disruption/preview/preview.ts";
import { count, someOf } from "../../../shared/util/words.ts";
import type { Context } from "../../cli/context.ts";
import { brief } from "../../output/changes.ts";
import { printTallTable, say, warnAll } from "../../output/layout.ts";

type Changed = ObjectPreview["changes"][number];

export const ACTION_WORDS = { create: "is new", update: "changes", unchanged: "is unchanged" };

export function describeEffect({ replaces }: Changed): string {
  if (replaces === null) return "may replace nodes";
  return replaces > 0 ? `replaces ${count(replaces, "node")}` : "replaces nothing";
}

export const describeShare = ({ replaces, nodes }: PoolPreview): string => `${replaces.length} of ${nodes}`;

/** The answer, in a sentence or three. */
export function verdict({ replaced, nodes, pools, spared, certain }: Preview): string {
  const anyway = pools.reduce((sum, { alreadyDrifted }) => sum + alreadyDrifted, 0);
  const none = certain ? "No node would be replaced." : "Nodes may be replaced: there is no telling how many.";
  return [
    replaced > 0 ? `${certain ? "" : "At least "}${replaced} of ${count(nodes, "node")} would be replaced.` : none,
    ...(anyway > 0 ? [`${count(anyway, "of them has", "of them have")} drifted already.`] : []),
    ...(spared.length > 0 ? [`${count(spared.length, "drifted node")} would be in line again.`] : []),
  ].join(" ");
}

/** As scripts see it. An absent value is null. */
export const previewDocument = ({ objects, ...totals }: Preview) => ({
  items: objects.map((object) => ({
    ...object,
    changes: object.changes.map((change) => ({ ...change, was: change.was ?? null, now: change.now ?? null })),
  })),
  ...totals,
});

export function printPreview(context: Context, preview: Preview, inFull: boolean): void {
  const updated = preview.objects.filter(({ action }) => action === "update");
  const others = preview.objects.filter(({ action }) => action !== "update");
  for (const { kind, name, action } of others) context.line(`${kind} ${name} ${ACTION_WORDS[action]}.`);
  if (others.length > 0) context.line();
  for (const { kind, name, changes } of updated) {
    context.line([["bold", `${kind} ${name}`], " changes:"]);
    printChanges(context, changes, inFull);
    context.line();
  }
  if (preview.pools.length > 0) {
    printTallTable(context, preview.pools, [
      { header: "NODEPOOL", values: ({ nodePool }) => [nodePool] },
      { header: "REPLACED", values: (pool) => [describeShare(pool)], whole: true },
      {
        header: "BUDGET ALLOWS",
        values: ({ pace }) => [pace],
        colour: ({ pace }) => (pace.startsWith("all") ? "red" : undefined),
        whole: true,
      },
      { header: "CLAIMS", values: ({ replaces }) => [someOf(replaces, inFull ? Infinity : 10)] },
    ]);
    context.line();
  }
  say(context, verdict(preview));
  warnAll(context, preview.warnings);
}

function printChanges(context: Context, changes: Changed[], inFull: boolean): void {
  printTallTable(context, inFull ? changes : brief(changes), [
    { header: "  FIELD", values: ({ field }) => [`  ${field}`], whole: true },
    { header: "CHANGE", values: ({ was, now }) => [`${describeValue(was)} -> ${describeValue(now)}`] },
    {
      header: "EFFECT",
      values: (change) => [describeEffect(change)],
      colour: ({ replaces }) => (replaces === 0 ? "dim" : "red"),
      whole: true,
    },
  ]);
}
