import { DriftExplainer } from "../../../shared/disruption/drift/explainer.ts";
import type { ClusterSource, ClusterState } from "../../../shared/state/cluster-state.ts";
import type { Lists } from "../../../shared/state/kinds.ts";
import { type Clock, SECOND } from "../../../shared/util/clock.ts";
import type { Chooser } from "../../cli/select.ts";
import { type DriftReport, nodesAtIssue, reportDrift } from "./report.ts";

/** A watch must not list a large cluster's pods for every claim that changes. */
const PODS_KEEP_MS = 20 * SECOND;

/** Reports on the chosen claims of a state, as often as it is asked to. Pods are read only where they can matter. */
export function reporter(source: ClusterSource, clock: Clock, choose: Chooser) {
  const explainer = new DriftExplainer();
  let last: { lists: Lists; nodes: Set<string>; at: number } | undefined;

  return async (state: ClusterState): Promise<DriftReport> => {
    const chosen = await choose(state);
    const nodes = nodesAtIssue(state, chosen);
    const isFresh = last && clock.now() < last.at + PODS_KEEP_MS && nodes.every((name) => last?.nodes.has(name));
    if (!isFresh && nodes.length > 0)
      last = { lists: await source.workloadsOn(nodes), nodes: new Set(nodes), at: clock.now() };
    return reportDrift(state.with(last?.lists ?? {}), chosen, explainer.index(state), clock.now());
  };
}
