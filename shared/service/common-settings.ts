import * as z from "zod";
import { duration, integer, optional, port, type SettingsOf, type SettingsTable, text } from "./settings.ts";

/** What the webhook and the controller have in common. */
export const serviceSettings = {
  kubeconfig: {
    variable: "KUBECONFIG",
    schema: optional(text),
    describe: "Kubeconfig of the cluster to serve; in a pod, its service account is used without one",
  },
  systemNamespace: {
    variable: "SYSTEM_NAMESPACE",
    schema: text,
    default: "aks-karpenter",
    describe: "Namespace of our own Lease, Secret and ConfigMaps",
  },
  kubeClientQps: {
    variable: "KUBE_CLIENT_QPS",
    schema: integer(0),
    default: "200",
    describe: "Requests a second to the API server; 0 lifts the limit",
  },
  kubeClientBurst: {
    variable: "KUBE_CLIENT_BURST",
    schema: integer(1),
    default: "300",
    describe: "Requests that may go to the API server at once",
  },
  watchMs: {
    variable: "KUBE_WATCH_TIMEOUT",
    schema: duration,
    default: "45s",
    describe: "How long each watch lasts, which bounds how long a silent stall goes unnoticed",
  },
  bindAddress: {
    variable: "BIND_ADDRESS",
    schema: optional(text),
    describe: "Address to listen on; all of them when not set",
  },
  metricsPort: { variable: "METRICS_PORT", schema: port, default: "8080", describe: "Port of /metrics" },
  healthProbePort: {
    variable: "HEALTH_PROBE_PORT",
    schema: port,
    default: "8081",
    describe: "Port of /healthz and /readyz",
  },
  logLevel: {
    variable: "LOG_LEVEL",
    schema: z.enum(["debug", "info", "warn", "error"]),
    default: "info",
    describe: "debug, info, warn or error",
  },
} satisfies SettingsTable;

export type ServiceSettings = SettingsOf<typeof serviceSettings>;
