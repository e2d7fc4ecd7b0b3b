import { Counter } from "prom-client";
import { classNameOf } from "../../shared/api/class-ref.ts";
import { CLASSES, POOLS } from "../../shared/hash/rehash/kinds.ts";
import type { ControllerContext } from "../runtime/context.ts";
import type { Controller } from "../runtime/controller.ts";
import { hashController } from "./reconciler.ts";

export function hashControllers(context: ControllerContext): Controller[] {
  const { kube, caches, metrics } = context;
  const writes = new Counter({
    name: "aks_karpenter_rehash_writes_total",
    help: "Stamps written by the hash reconcilers, by the kind written to, whose hash it is, and the action.",
    labelNames: ["kind", "hash", "action"],
    registers: [metrics],
  });
  return [
    hashController(context, writes, {
      name: "nodeclass.hash",
      kind: CLASSES,
      client: kube.classes,
      cache: caches.classes,
      claimIndex: "class",
      isOurs: () => true,
    }),
    hashController(context, writes, {
      name: "nodepool.hash",
      kind: POOLS,
      client: kube.pools,
      cache: caches.pools,
      claimIndex: "pool",
      isOurs: ({ spec }) => classNameOf(spec.template.spec.nodeClassRef) !== undefined,
    }),
  ];
}
