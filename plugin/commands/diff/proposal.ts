import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import type { Manifest } from "../../../shared/api/manifests/admit.ts";
import { classEdits, type Edit, type Proposal, poolEdits } from "../../../shared/disruption/preview/edits.ts";
import type { ClusterState } from "../../../shared/state/cluster-state.ts";
import { groupBy } from "../../../shared/util/collections.ts";
import { UserError } from "../../../shared/util/errors.ts";
import type { Predictor, Stored } from "./predict.ts";

/** With `replace`, a file is the whole spec. Otherwise it is merged as by `kubectl apply`. */
export function propose(
  manifests: Manifest[],
  state: ClusterState,
  predictor: Predictor,
  replace: boolean,
): Promise<Proposal[]> {
  const proposeOne = async (manifest: Manifest) => {
    const { kind, file } = manifest;
    const { name } = manifest.object.metadata;
    const live: Stored | undefined = (kind === "NodePool" ? state.pools : state.classes).get(name);
    const next = await predictor.stored(manifest, live, replace);
    if (!live) return { kind, name, file, next, edits: [], kept: [] } as Proposal;

    const editsBetween = (kind === "NodePool" ? poolEdits : classEdits) as (was: Stored, now: Stored) => Edit[];
    const [applied, whole] = await Promise.all(
      [replace, true].map((mode) => predictor.storedLocally(manifest, live, mode)),
    );
    const kept = editsBetween(applied ?? next, whole ?? next)
      .filter(({ reason }) => reason)
      .map(({ field }) => field);
    return { kind, name, file, live, next, edits: editsBetween(live, next), kept } as Proposal;
  };
  return pMap(oneOfEach(manifests), proposeOne, { concurrency: 8 });
}

/** Applying both would take the cluster through the first, which can start a roll that the last does not show. */
function oneOfEach(manifests: Manifest[]): Manifest[] {
  const groups = groupBy(manifests, ({ kind, object }) => `${kind} ${object.metadata.name}`);
  return [...groups].flatMap(([name, [first, ...others]]) => {
    const different = others.find(({ written }) => !isDeepStrictEqual(written, first?.written));
    if (different) throw new UserError(`${name} is given twice, in ${first?.source} and ${different.source}; keep one`);
    return first ?? [];
  });
}
