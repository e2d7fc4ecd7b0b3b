import type { Pod } from "../api/objects.ts";
import { isSidecar } from "./requests.ts";

export interface HostPort {
  /** Such as `TCP/8080`. */
  port: string;
  /** Undefined for all of the node's addresses. */
  ip: string | undefined;
}

export function hostPortsOf(spec: Pod["spec"]): HostPort[] {
  const found: HostPort[] = [];
  for (const container of [...(spec?.initContainers?.filter(isSidecar) ?? []), ...(spec?.containers ?? [])]) {
    for (const { hostPort, containerPort, protocol, hostIP } of container.ports ?? []) {
      // The API server fills this in for a pod on the host's network, but not for its template.
      const number = hostPort || (spec?.hostNetwork ? containerPort : 0);
      const ip = !hostIP || hostIP === "0.0.0.0" ? undefined : hostIP;
      if (number) found.push({ port: `${protocol || "TCP"}/${number}`, ip });
    }
  }
  return found;
}

/** The first of `wanted` that cannot be bound beside `taken`. */
export const clashingPort = (wanted: readonly HostPort[], taken: readonly HostPort[]): HostPort | undefined =>
  wanted.find((a) => taken.some((b) => a.port === b.port && (!a.ip || !b.ip || a.ip === b.ip)));
