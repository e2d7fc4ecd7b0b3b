import { classNameOf } from "../../../shared/api/class-ref.ts";
import type { NodePool } from "../../../shared/api/nodepool.ts";
import type { KubeObject } from "../../../shared/api/objects.ts";
import type { ResourceClient } from "../../../shared/kube/resource.ts";
import type { ClassToSize } from "../../../shared/provider/instance-types/needs.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { notFound } from "../../../shared/util/suggest.ts";
import type { Context } from "../../cli/context.ts";

async function named<T extends KubeObject>(client: ResourceClient<T>, kind: string, name: string): Promise<T> {
  const all = await client.list();
  const found = all.find(({ metadata }) => metadata.name === name);
  if (found) return found;
  throw notFound(
    kind,
    name,
    all.map(({ metadata }) => metadata.name),
  );
}

/** Whose sizes are listed. With neither flag it is a class of defaults, and the cluster is not asked. */
export async function readSubject(
  context: Context,
  { nodeclass, nodepool }: { nodeclass?: string; nodepool?: string },
): Promise<{ nodeClass: ClassToSize; pool?: NodePool }> {
  if (nodeclass === undefined && nodepool === undefined) return { nodeClass: {} };
  const kube = await context.kube();
  const pool = nodepool === undefined ? undefined : await named(kube.pools, "NodePool", nodepool);
  const className = nodeclass ?? classNameOf(pool?.spec.template.spec.nodeClassRef);
  if (className === undefined) throw new UserError(`NodePool "${nodepool}" has no AKSNodeClass; pass --nodeclass`);
  return { nodeClass: await named(kube.classes, "AKSNodeClass", className), pool };
}
