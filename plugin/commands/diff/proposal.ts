import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import type { Manifest } from "../../../shared/api/manifests/admit.ts";
import type { NodeClass } from "../../../shared/api/nodeclass.ts";
import type { NodePool } from "../../../shared/api/nodepool.ts";
import { classEdits, type Edit, poolEdits } from "../../../shared/disruption/preview/edits.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { type Fleet, groupBy } from "../../cli/fleet.ts";
import type { Predictor, Stored } from "./predict.ts";

/** A class or pool of the files, beside the one in the cluster. */
export type Proposal = {
  name: string;
  file: string;
  edits: Edit[];
  /** The hashed fields that the file leaves out and that `kubectl apply` nevertheless keeps. */
  kept: string[];
} & (
  | { kind: "AKSNodeClass"; live?: NodeClass; next: NodeClass }
  | { kind: "NodePool"; live?: NodePool; next: NodePool }
);

/** With `replace`, a file is the whole spec. Otherwise it is merged as by `kubectl apply`. */
export function propose(
  manifests: Manifest[],
  fleet: Fleet,
  predictor: Predictor,
  replace: boolean,
): Promise<Proposal[]> {
  const proposeOne = async (manifest: Manifest) => {
    const { kind, file } = manifest;
    const { name } = manifest.object.metadata;
    const live: Stored | undefined = (kind === "NodePool" ? fleet.pools : fleet.classes).get(name);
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
    const rival = others.find(({ written }) => !isDeepStrictEqual(written, first?.written));
    if (rival) throw new UserError(`${name} is given twice, in ${first?.source} and ${rival.source}; keep one`);
    return first ?? [];
  });
}
