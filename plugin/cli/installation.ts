import { dirname } from "node:path";
import type { Options } from "yargs";
import type { Step } from "../../shared/chart/apply.ts";
import type { Manifest } from "../../shared/chart/chart.ts";
import { UserError } from "../../shared/util/errors.ts";
import type { Column } from "../output/table.ts";
import type { Host } from "./context.ts";

export const chartSource = ({ embedded, executable }: Host) => embedded?.chart ?? dirname(dirname(executable));

export const namespaceFlag = {
  namespace: {
    alias: "n",
    type: "string",
    requiresArg: true,
    default: "aks-karpenter",
    describe: "Namespace of the webhook and the controller",
    coerce: (given: string | string[]) => checked([given].flat().at(-1) ?? ""),
  },
} as const satisfies Record<string, Options>;

function checked(name: string): string {
  if (/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(name)) return name;
  throw new UserError(`"${name}" cannot be a namespace; use lower-case letters, digits and dashes`);
}

export const restrictedNamespace = (name: string): Manifest => ({
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name, labels: { "pod-security.kubernetes.io/enforce": "restricted" } },
});

export const stepColumns = (dryRun: boolean): Column<Step>[] => [
  { header: "KIND", value: ({ kind }) => kind },
  { header: "NAME", value: ({ name }) => name },
  { header: "NAMESPACE", value: ({ namespace }) => namespace, wide: true },
  { header: dryRun ? "WOULD BE" : "ACTION", value: ({ action }) => action },
];
