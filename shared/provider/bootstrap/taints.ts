import type { Taint } from "../../api/common.ts";
import { UNREGISTERED_TAINT } from "../../api/names.ts";
import type { NewNode } from "./bootstrapper.ts";
import { checked } from "./checks.ts";

function formatTaint({ key, value, effect }: Taint): string {
  checked("labelKey", "the taint", key);
  const assigned = value ? `=${checked("labelValue", `the taint ${key}'s value`, value)}` : "";
  return `${key}${assigned}:${checked("effect", `the taint ${key}'s effect`, effect)}`;
}

/** As the kubelet writes them. The API server refuses a Node that has a key and effect twice, so the first wins. */
export function nodeTaints({ taints = [], startupTaints = [] }: NewNode["claim"]["spec"]) {
  const seen = new Set<string>();
  const isFirst = ({ key, effect }: Taint) => !seen.has(`${key}:${effect}`) && seen.add(`${key}:${effect}`);
  return {
    lasting: taints.filter(isFirst).map(formatTaint),
    startup: [...startupTaints, UNREGISTERED_TAINT].filter(isFirst).map(formatTaint),
  };
}
