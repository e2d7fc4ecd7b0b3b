import * as z from "zod";
import { merged } from "../api/merge.ts";
import { UserError } from "../util/errors.ts";

const anyObject = z.record(z.string(), z.unknown());
const labels = z.record(z.string(), z.string());
const port = z.int().min(1024).max(65_535);

/** The Prometheus operator's, and that of Azure Monitor's managed Prometheus. */
export const MONITORING_GROUPS = ["monitoring.coreos.com", "azmonitoring.coreos.com"] as const;

const program = {
  replicas: z.int().min(0).max(20),
  env: z.array(
    z.strictObject({ name: z.string().min(1), value: z.string().optional(), valueFrom: anyObject.optional() }),
  ),
  resources: anyObject,
  volumes: z.array(anyObject),
  volumeMounts: z.array(anyObject),
};

/** The chart's values.schema.json is generated from this. Its values.yaml has the defaults, and explains them. */
export const valuesSchema = z.strictObject({
  // Helm adds it when the chart is a dependency of another.
  global: anyObject.optional(),
  standalone: z.boolean(),
  image: z.strictObject({
    repository: z.string().regex(/^[^\s@]+$/),
    tag: z.string().regex(/^\S*$/),
    digest: z
      .string()
      .regex(/^(sha(256|512):[0-9a-f]+)?$/, "must be sha256: and hexadecimal digits")
      .optional(),
    pullPolicy: z.enum(["Always", "IfNotPresent", "Never"]),
  }),
  imagePullSecrets: z.array(z.strictObject({ name: z.string() })),
  logLevel: z.enum(["debug", "info", "warn", "error"]),
  priorityClassName: z.string(),
  nodeSelector: labels,
  tolerations: z.array(anyObject),
  // Optional, as `helm upgrade --reuse-values` brings no defaults that an earlier release lacked.
  allowKarpenterNodes: z.boolean().optional(),
  podLabels: labels.optional(),
  podAnnotations: labels.optional(),
  crds: z.strictObject({ install: z.boolean(), skipNodeRemovals: z.boolean().optional() }),
  workloadIdentity: z.strictObject({ clientId: z.string().regex(/^([0-9a-fA-F-]{36})?$/, "must be a UUID") }),
  controller: z.strictObject({ ...program, ports: z.strictObject({ metrics: port, health: port }) }),
  webhook: z.strictObject({
    ...program,
    enabled: z.boolean(),
    ports: z.strictObject({ webhook: port, metrics: port, health: port }),
    url: z.string().regex(/^(https:\/\/[A-Za-z0-9.-]+(:[0-9]{1,5})?)?$/, "must be https://HOST or https://HOST:PORT"),
    certManager: z.strictObject({ enabled: z.boolean(), issuerRef: labels }),
  }),
  observer: z
    .strictObject({ ...program, enabled: z.boolean(), ports: z.strictObject({ metrics: port, health: port }) })
    .optional(),
  readers: z.array(
    z.strictObject({
      kind: z.enum(["User", "Group", "ServiceAccount"]),
      name: z.string(),
      namespace: z.string().optional(),
    }),
  ),
  monitoring: z.strictObject({
    serviceMonitor: z.boolean(),
    apiGroup: z.enum(MONITORING_GROUPS).optional(),
    alerts: z.boolean(),
    dashboard: z.boolean().optional(),
    labels,
  }),
});

export type Values = z.infer<typeof valuesSchema>;

/** Layers values as Helm does: maps merge, anything else replaces, and null removes. */
export function resolveValues(...layers: unknown[]): Values {
  const result = valuesSchema.safeParse(layers.filter((layer) => layer !== undefined).reduce<unknown>(merged, {}));
  if (result.success) return result.data;
  const problems = result.error.issues.map(({ path, message }) => `${path.join(".") || "(top level)"}: ${message}`);
  throw new UserError(["fix these values (the chart's values.yaml explains them):", ...problems].join("\n  - "));
}

/** `webhook.replicas=3` as a layer. As with Helm, only whole numbers, booleans and null are not text. `[]` is an empty list. */
export function layerOfAssignment(assignment: string): unknown {
  const [, path, text = ""] = /^([^=]+)=(.*)$/s.exec(assignment) ?? [];
  if (!path) throw new UserError(`--set "${assignment}" is not KEY=VALUE, such as webhook.replicas=3`);
  const value = /^(true|false|null|0|[1-9]\d{0,8}|\[\])$/.test(text) ? JSON.parse(text) : text;
  return path.split(/(?<!\\)\./).reduceRight((inner, key) => ({ [key.replaceAll("\\.", ".")]: inner }), value);
}
