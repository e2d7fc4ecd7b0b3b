import { describeValue } from "../../../shared/disruption/drift/cause.ts";
import type { ObjectPreview, Preview } from "../../../shared/disruption/preview/preview.ts";
import { someOf } from "../../../shared/util/words.ts";
import { ACTION_WORDS, describeEffect, describeShare, verdict } from "./print.ts";

/** A comment on a pull request holds 65,536 characters. */
const MOST_NAMED = 20;
const LONGEST_VALUE = 300;

/** The preview as a comment for a pull request. */
export function previewMarkdown(preview: Preview): string {
  const { objects, pools, warnings } = preview;
  const poolRows = pools.map((pool) => [
    code(pool.nodePool),
    describeShare(pool),
    text(pool.pace),
    someOf(pool.replaces.map(code), MOST_NAMED),
  ]);
  return [
    `### ${verdict(preview)}`,
    ...(pools.length > 0 ? [table(["NodePool", "Replaced", "Budget allows", "Claims"], poolRows)] : []),
    ...objects.flatMap(objectSection),
    ...warnings.map((warning) => `> **Warning:** ${text(warning)}`),
  ].join("\n\n");
}

function objectSection({ kind, name, action, changes }: ObjectPreview): string[] {
  const subject = `${kind} ${code(name)} ${ACTION_WORDS[action]}`;
  if (changes.length === 0) return [`${subject}.`];
  const rows = changes.map((change) => {
    const effect = describeEffect(change);
    return [
      code(change.field),
      ...[change.was, change.now].map((value) => code(describeValue(value))),
      change.replaces === 0 ? effect : `**${effect}**`,
    ];
  });
  return [`${subject}:`, table(["Field", "Was", "Now", "Effect"], rows)];
}

const table = (headers: string[], rows: string[][]): string =>
  [headers, headers.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");

/** A value from the pull request's own files must not be able to end its cell, link, or mention anybody. */
function code(value: string): string {
  const shown = value.length > LONGEST_VALUE ? `${value.slice(0, LONGEST_VALUE)}...` : value;
  const flat = shown.replace(/\s/g, " ").replace(/(\\*)\|/g, "$1$1\\|");
  const fence = "`".repeat(1 + Math.max(0, ...(flat.match(/`+/g) ?? []).map((run) => run.length)));
  return fence.length > 1 ? `${fence} ${flat} ${fence}` : `\`${flat}\``;
}

const text = (words: string): string =>
  words
    .replace(/\s/g, " ")
    .replace(/[\\`*_[\]<>|&~]/g, "\\$&")
    .replaceAll("@", "@\u200b");
