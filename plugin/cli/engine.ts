import { setFlagsFromString } from "node:v8";
import type { ClusterState } from "../../shared/model/cluster-state.ts";

/**
 * For a command that simulates, before a snapshot is read. Left alone, V8 lets its garbage pile up, and takes as much CPU
 * to compile a simulation as to run it.
 */
export function tuneForSimulation(): void {
  if (process.versions.bun) return;
  setFlagsFromString("--heap-growing-percent=15");
  setFlagsFromString("--max-inlined-bytecode-size-cumulative=100");
  // Later versions lack the flag, and have a cheaper compiler for code that is only warm.
  if (process.versions.node.startsWith("20.")) setFlagsFromString("--interrupt-budget=1000000");
}

/** Up to here memory is no concern, and frequent collections would cost a tenth more CPU. */
const FEW_PODS = 10_000;

/** Once the cluster has been read. */
export function tuneForSize({ pods }: ClusterState): void {
  if (!process.versions.bun && pods.length <= FEW_PODS) setFlagsFromString("--heap-growing-percent=0");
}
