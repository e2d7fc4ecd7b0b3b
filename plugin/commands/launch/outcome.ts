import { Label } from "../../../shared/api/names.ts";
import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import { NO_ZONE } from "../../../shared/api/requirements.ts";
import { describeImage } from "../../../shared/provider/images/ids.ts";
import { PRICE_ANNOTATION } from "../../../shared/provider/launch/progress.ts";
import type { Context } from "../../cli/context.ts";

/** What a launch chose. Before the claim is Launched, only the first two are known. */
export interface Outcome {
  name: string;
  nodeClass: string;
  node?: string;
  instanceType?: string;
  zone?: string;
  capacityType?: string;
  imageID?: string;
  /** US dollars an hour. */
  price?: number;
  providerID?: string;
}

export async function printOutcome(context: Context, { metadata, spec, status }: NodeClaim): Promise<void> {
  const { name, labels = {}, annotations = {} } = metadata;
  const outcome: Outcome = {
    name,
    nodeClass: spec.nodeClassRef.name,
    node: status?.nodeName,
    instanceType: labels[Label.instanceType],
    zone: labels[Label.zone],
    capacityType: labels[Label.capacityType],
    imageID: status?.imageID,
    price: Number(annotations[PRICE_ANNOTATION]) || undefined,
    providerID: status?.providerID,
  };
  if (context.isStructured) await context.document({ items: [outcome] });
  else describeOutcome(context, outcome);
}

export function describeOutcome(context: Context, outcome: Outcome): void {
  const { node, instanceType, capacityType, zone, imageID = "", price } = outcome;
  const image = describeImage(imageID);
  const facts = {
    Node: node,
    Size: `${instanceType} (${capacityType})`,
    Zone: zone === NO_ZONE ? "none (regional)" : zone,
    Image: image ? `${image.definition} ${image.version}` : imageID,
    Price: price === undefined ? "unknown" : `$${Number(price.toFixed(4))} an hour`,
  };
  for (const [name, value = "unknown"] of Object.entries(facts)) context.line(`${`${name}:`.padEnd(8)}${value}`);
}
