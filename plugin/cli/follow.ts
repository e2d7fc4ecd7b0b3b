import type { KubeObject } from "../../shared/api/objects.ts";
import { KubeError } from "../../shared/kube/errors.ts";
import { Informer } from "../../shared/kube/informer.ts";
import type { ResourceClient } from "../../shared/kube/resource.ts";
import { pause, SECOND } from "../../shared/util/clock.ts";
import { messageOf } from "../../shared/util/errors.ts";
import { poolSelector } from "./cluster.ts";
import type { Context } from "./context.ts";
import { type Fleet, fleetOf } from "./fleet.ts";

/** A roll changes many objects at once; looking again after each would only burn time. */
const SHORTEST_GAP_MS = SECOND / 2;
/** Pods and the hour of the day matter too, and no event tells of them. */
const LONGEST_GAP_MS = 10 * SECOND;

/** Yields `first`, and then the fleet again after each change, until `stop` aborts. It outlasts a lost connection. */
export async function* followFleet(
  context: Context,
  first: Fleet,
  poolNames: readonly string[],
  stop: AbortSignal,
): AsyncGenerator<Fleet> {
  yield first;
  const { clock } = context;
  const kube = await context.kube();
  const finished = new AbortController();
  const signal = AbortSignal.any([stop, finished.signal]);
  let refusal: unknown;
  let changed = true;
  const onError = (error: unknown) => {
    if (!(error instanceof KubeError && [401, 403].includes(error.code))) return context.progress(messageOf(error));
    refusal = error;
    finished.abort();
  };
  const follow = async <T extends KubeObject>(resource: ResourceClient<T>, labelSelector?: string) => {
    const informer = new Informer(resource, { labelSelector, clock, onError });
    informer.onChange(() => {
      changed = true;
    });
    await informer.start(signal);
    return () => informer.list();
  };

  try {
    const [classes, pools, claims, nodes] = await Promise.all([
      follow(kube.classes),
      follow(kube.pools),
      follow(kube.claims, poolSelector(poolNames)),
      first.sawNodes ? follow(kube.nodes, poolSelector(poolNames)) : undefined,
    ]);
    const chosenPools = () => pools().filter(({ metadata }) => !poolNames.length || poolNames.includes(metadata.name));
    for (let lookedAt = clock.now(); await pause(clock, SHORTEST_GAP_MS, signal); ) {
      if (!changed && clock.now() < lookedAt + LONGEST_GAP_MS) continue;
      changed = false;
      lookedAt = clock.now();
      yield fleetOf({ classes: classes(), pools: chosenPools(), claims: claims(), nodes: nodes?.() });
    }
    if (refusal) throw refusal;
  } finally {
    finished.abort();
  }
}
