import type { NodeClassSpec } from "../../api/nodeclass.ts";
import { UserError } from "../../util/errors.ts";
import { checked, hasShape } from "./checks.ts";

export const DEFAULT_IMAGE_GC = { high: 85, low: 80 };

/** What the CRD admits but a kubelet would not start with, or would read as something else. */
export function kubeletProblems({ kubelet = {} }: NodeClassSpec = {}): string[] {
  const { imageGCHighThresholdPercent: high = DEFAULT_IMAGE_GC.high } = kubelet;
  const { imageGCLowThresholdPercent: low = DEFAULT_IMAGE_GC.low } = kubelet;
  const problems = (kubelet.allowedUnsafeSysctls ?? []).flatMap((name, index) =>
    hasShape("sysctl", name)
      ? []
      : [`kubelet.allowedUnsafeSysctls[${index}] must be a sysctl's name, or its start and *`],
  );
  if (high <= low) {
    problems.push(
      `kubelet.imageGCHighThresholdPercent (${high}) must be above imageGCLowThresholdPercent (${low}): set both`,
    );
  }
  return problems;
}

export function checkedKubelet(spec: NodeClassSpec | undefined): NonNullable<NodeClassSpec["kubelet"]> {
  const problems = kubeletProblems(spec);
  if (problems.length > 0) throw new UserError(problems.join("; "));
  const kubelet = spec?.kubelet ?? {};
  for (const field of ["cpuManagerPolicy", "topologyManagerPolicy", "containerLogMaxSize"] as const) {
    checked("word", `kubelet.${field}`, kubelet[field] ?? "");
  }
  return kubelet;
}
