import type { Options } from "yargs";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { notFound, requireKnown } from "../../shared/util/suggest.ts";
import { listLabelled } from "./cluster.ts";
import { selectorFlag } from "./command.ts";
import { classNameFor, type Fleet } from "./fleet.ts";

const repeatable = { type: "string", array: true, nargs: 1, requiresArg: true } as const;

export const nodePoolFlag = {
  nodepool: { ...repeatable, describe: "Only this pool; repeatable" },
} as const satisfies Record<string, Options>;

export const selectionFlags = {
  ...nodePoolFlag,
  nodeclass: { ...repeatable, describe: "Only the claims of this class; repeatable" },
  ...selectorFlag,
} as const satisfies Record<string, Options>;

export const namesPositional = { type: "string", array: true, describe: "Names of claims or of their nodes" } as const;

/** Each part narrows the others. Pools are chosen when the fleet is read. */
export interface Selection {
  names?: string[];
  nodepool?: string[];
  nodeclass?: string[];
  selector?: string;
}

export type Chooser = (fleet: Fleet) => Promise<NodeClaim[]>;

/** Checks the names against `fleet`, once: a claim that goes later has been replaced, and was not misspelt. */
export function chooser(kube: KubeClient, fleet: Fleet, selection: Selection): Chooser {
  const { names = [], nodeclass = [], selector } = selection;
  requireKnown("AKSNodeClass", nodeclass, [...fleet.classes.keys()]);
  const named = claimNames(fleet, selection);

  return async (current) => {
    const labelled = selector ? await listLabelled(kube.claims, selector, true) : [];
    const matching = new Set(labelled.map(({ metadata }) => metadata.name));
    return current.claims.filter(
      (claim) =>
        (names.length === 0 || named.has(claim.metadata.name)) &&
        (nodeclass.length === 0 || nodeclass.includes(classNameFor(current, claim) ?? "")) &&
        (!selector || matching.has(claim.metadata.name)),
    );
  };
}

function claimNames({ claims }: Fleet, { names = [], nodepool = [] }: Selection): Set<string> {
  const known = new Map<string, string>();
  for (const { metadata, status } of claims) if (status?.nodeName) known.set(status.nodeName, metadata.name);
  for (const { metadata } of claims) known.set(metadata.name, metadata.name);
  return new Set(
    names.map((typed) => {
      // As `kubectl get -o name` prints them.
      const name = known.get(typed.replace(/^(node|nodeclaim(\.karpenter\.sh)?)\//, ""));
      if (name) return name;
      const kind = nodepool.length > 0 ? `claim or node in ${nodepool.join(", ")} named` : "claim or node";
      throw notFound(kind, typed, [...new Set([...known.values(), ...known.keys()])]);
    }),
  );
}
