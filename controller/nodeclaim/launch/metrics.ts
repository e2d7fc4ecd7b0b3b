import { Counter, type Registry } from "prom-client";
import { Label } from "../../../shared/api/names.ts";
import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import type { Build } from "../../../shared/provider/launch/machine.ts";

export type LaunchMetrics = ReturnType<typeof launchMetrics>;

/** Whether Azure refused a VM in its first reply or failed it later. */
type Phase = "sync" | "async";

const OF_A_VM = ["image", "size", "zone", "capacity_type", "nodepool"];

/** Counters of VM requests, under upstream's names. */
export function launchMetrics(registry: Registry) {
  const counter = (name: string, help: string, labelNames: string[]) =>
    new Counter({ name: `karpenter_${name}`, help, labelNames, registers: [registry] });
  const started = counter("instance_vm_create_start_total", "VMs that were requested", OF_A_VM);
  const failed = counter("instance_vm_create_failure_total", "VM requests that failed", [
    ...OF_A_VM,
    "phase",
    "error_code",
  ]);
  const imageless = counter("image_selection_error_count", "Launches that found no image for their size", ["family"]);

  const labels = (claim: NodeClaim, { imageID, size, zone, capacityType }: Build) => ({
    image: imageID,
    size,
    zone,
    capacity_type: capacityType,
    nodepool: claim.metadata.labels?.[Label.nodePool] ?? "",
  });
  return {
    started: (claim: NodeClaim, build: Build) => started.inc(labels(claim, build)),
    failed: (claim: NodeClaim, build: Build, phase: Phase, code: string) =>
      failed.inc({ ...labels(claim, build), phase, error_code: code }),
    foundNoImage: (family: string) => imageless.inc({ family }),
  };
}
