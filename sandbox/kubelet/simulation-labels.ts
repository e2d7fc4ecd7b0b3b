// Labels with which a pool or claim makes its simulated nodes differ from what was expected of them.
import { parseQuantity } from "../../shared/api/quantity.ts";
import type { KubeletSetup } from "./provision.ts";
import { BootFailure } from "./script.ts";

/** A quantity: the node has this much less memory, as with a hungrier kernel or hypervisor. */
const LOST_MEMORY = "sandbox.aks-karpenter.io/lost-memory";

/** With the label at `held`, Cilium and the GPU's device plugin start once the Node has it as an annotation too. */
export const ADD_ONS = "sandbox.aks-karpenter.io/add-ons";

export function lostMemoryBytes({ labels }: Pick<KubeletSetup, "labels">): number {
  const bytes = parseQuantity(labels[LOST_MEMORY] ?? 0);
  if (bytes === undefined) throw new BootFailure(`the label ${LOST_MEMORY} is not a quantity such as 500Mi`);
  return bytes;
}

export const holdsAddOns = ({ labels }: Pick<KubeletSetup, "labels">): boolean => labels[ADD_ONS] === "held";
