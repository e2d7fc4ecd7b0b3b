import { parseDurationMs } from "../../api/duration.ts";
import type { NodeClassSpec } from "../../api/nodeclass.ts";

type ProvisionMode = "aksscriptless" | "bootstrappingclient";

/** The paths of the fields that the mode cannot honour and that are set to other than their defaults. */
export function unsupportedFields(spec: NodeClassSpec | undefined, mode: ProvisionMode): string[] {
  if (mode !== "aksscriptless") return [];
  const { kubelet, linuxOSConfig: { sysctls = {}, ...linux } = {}, localDNS, artifactStreaming } = spec ?? {};
  return [
    parseDurationMs(kubelet?.cpuCFSQuotaPeriod ?? "100ms") !== 100 && "kubelet.cpuCFSQuotaPeriod",
    kubelet?.failSwapOn === false && "kubelet.failSwapOn",
    ...Object.keys(linux).map((field) => `linuxOSConfig.${field}`),
    Object.keys(sysctls).length > 0 && "linuxOSConfig.sysctls",
    localDNS !== undefined && localDNS.mode !== "Disabled" && "localDNS",
    artifactStreaming?.enabled === true && "artifactStreaming",
  ].filter((field) => field !== false);
}
