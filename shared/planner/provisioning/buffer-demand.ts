// From a CapacityBuffer to the imaginary pods that it wants room for. No pod is ever created.

import { createHash } from "node:crypto";
import { BUFFER_API_VERSION } from "../../api/capacitybuffer.ts";
import { parseDurationMs } from "../../api/duration.ts";
import { Annotation } from "../../api/names.ts";
import type { CapacityBuffer, Deployment, Pod, PodSpec, PodTemplate } from "../../api/objects.ts";
import { isDeleting, keyOf } from "../../api/objects.ts";
import type { ClusterState } from "../../model/cluster-state.ts";
import { PLURALS } from "../../model/kinds.ts";
import type { World } from "../../model/world.ts";
import { parseAmounts, ROUNDING, specRequests, withDeviceTolerations } from "../../scheduling/requests.ts";
import { pick } from "../../util/collections.ts";
import { stringifyJson } from "../../util/json.ts";
import { shorten } from "../../util/words.ts";
import { isTimeZone, nextHitIn, parseSchedule } from "../budgets/cron.ts";

/** Each is planned in every pass. So many take about a second. */
const MOST_PODS = 10_000;
/** A day of hourly times. */
const MOST_OVERLAPS = 24;
const LOWEST_PRIORITY = -(2 ** 31);
const WORKLOADS = new Map([
  ["Deployment", "deployments"],
  ["StatefulSet", "statefulSets"],
  ["ReplicaSet", "replicaSets"],
] as const);

/** Why a buffer keeps nothing, as its condition ReadyForProvisioning says it. */
interface Problem {
  reason: "NamespaceNotAllowed" | "PodTemplateNotFound" | "ScalableRefNotFound" | "ResolutionFailed";
  message: string;
}

export interface BufferDemand {
  buffer: CapacityBuffer;
  /** None outside its schedule. */
  pods: Pod[];
  problem?: Problem;
  podTemplate?: PodTemplate;
  /** Of a buffer with a schedule: the time that it is in, or else the next. Nodes are bought from `buysAt`. */
  window?: { buysAt: number; opensAt: number; closesAt: number };
}

type Inputs = Pick<World, "state" | "policy" | "now">;
type Template = NonNullable<PodTemplate["template"]>;

const failed = (message: string): Problem => ({ reason: "ResolutionFailed", message });
const quoted = (value: string) => JSON.stringify(shorten(value, 60));

export const bufferDemands = (world: Inputs): BufferDemand[] =>
  world.state.buffers.filter((buffer) => !isDeleting(buffer)).map((buffer) => demandOfBuffer(world, buffer));

function demandOfBuffer(world: Inputs, buffer: CapacityBuffer): BufferDemand {
  const refused = (problem: Problem) => ({ buffer, pods: [], problem });
  const { namespace = "" } = buffer.metadata;
  if (!world.policy.bufferNamespaces.some((allowed) => allowed === namespace || allowed === "*")) {
    const message = `our controller acts on it only if the chart value capacityBuffers.namespaces lists ${namespace}`;
    return refused({ reason: "NamespaceNotAllowed", message });
  }
  const [shape, window] = [shapeOf(world.state, buffer), windowOf(buffer, world.now, world.policy.bufferLeadMs)];
  if ("reason" in shape) return refused(shape);
  if (window && "reason" in window) return refused(window);
  const count = countOf(buffer, shape.template, shape.replicas);
  if (count > MOST_PODS) return refused(failed(`it asks for ${count} pods, and one buffer may have ${MOST_PODS}`));
  const pods = imaginaryPods(buffer, shape.template, window && world.now < window.buysAt ? 0 : count);
  return { buffer, pods, podTemplate: shape.podTemplate, window };
}

function shapeOf(
  state: ClusterState,
  { metadata, spec: { podTemplateRef, scalableRef } }: CapacityBuffer,
): Problem | { template: Template; replicas: number; podTemplate?: PodTemplate } {
  const key = `${metadata.namespace}/${(podTemplateRef ?? scalableRef)?.name}`;
  const kind = podTemplateRef ? "podTemplates" : WORKLOADS.get(scalableRef?.kind as "Deployment");
  if (!kind || (scalableRef?.apiGroup || "apps") !== "apps")
    return failed("it needs a podTemplateRef, or a scalableRef to a Deployment, StatefulSet or ReplicaSet");
  if (!state.knows(kind)) return failed(`${PLURALS[kind]} could not be listed`);
  if (kind === "podTemplates") {
    const podTemplate = state.podTemplates.get(key);
    if (podTemplate?.template) return { template: podTemplate.template, replicas: 0, podTemplate };
    return { reason: "PodTemplateNotFound", message: `there is no PodTemplate ${key}` };
  }
  const { template, replicas = 1 }: Partial<Deployment["spec"]> = state[kind].get(key)?.spec ?? {};
  if (template) return { template, replicas };
  return { reason: "ScalableRefNotFound", message: `there is no ${scalableRef?.kind} ${key}` };
}

function countOf({ spec: { replicas, percentage, limits } }: CapacityBuffer, { spec }: Template, scale: number) {
  const share = percentage === undefined || scale === 0 ? undefined : Math.ceil((percentage * scale) / 100);
  const counts = [replicas, share].filter((count) => count !== undefined);
  const requests = specRequests(spec);
  const caps = Object.entries(parseAmounts(limits)).flatMap(([resource, limit]) =>
    requests[resource] ? [Math.floor(limit / requests[resource] + ROUNDING)] : [],
  );
  const bounds = counts.length > 0 ? [Math.max(...counts), ...caps] : caps;
  return bounds.length > 0 ? Math.max(Math.min(...bounds), 0) : 0;
}

function windowOf({ metadata }: CapacityBuffer, now: number, leadMs: number): Problem | BufferDemand["window"] {
  const { schedule: scheduleKey, duration: durationKey, timeZone: zoneKey } = Annotation;
  const { [scheduleKey]: cron, [durationKey]: duration, [zoneKey]: zone = "UTC" } = metadata.annotations ?? {};
  if (cron === undefined && duration === undefined) return undefined;
  if (cron === undefined || duration === undefined) return failed(`${scheduleKey} and ${durationKey} need each other`);
  const [schedule, durationMs] = [parseSchedule(cron), parseDurationMs(duration) ?? 0];
  if (!schedule) return failed(`${scheduleKey} is ${quoted(cron)}, and must be a cron schedule such as "0 9 * * 1-5"`);
  if (durationMs <= 0) return failed(`${durationKey} is ${quoted(duration)}, and must be a duration such as 2h or 45m`);
  if (!isTimeZone(zone)) return failed(`${zoneKey} is ${quoted(zone)}, and must be a time zone such as Europe/Berlin`);
  const opensAt = nextHitIn(zone, schedule, now - durationMs);
  if (opensAt === undefined) return failed(`${scheduleKey} is ${quoted(cron)}, a date that never comes`);
  // Times that overlap are one. A schedule that never closes is followed only so far.
  let lastHit = opensAt;
  for (let merged = 0; merged < MOST_OVERLAPS; merged++) {
    const next = nextHitIn(zone, schedule, lastHit) ?? Infinity;
    if (next > lastHit + durationMs) break;
    lastHit = next;
  }
  return { buysAt: opensAt - leadMs, opensAt, closesAt: lastHit + durationMs };
}

/** A schedule that cannot be read stays, so that the buffer is still refused. */
export function withoutSchedule(buffer: CapacityBuffer, now: number): CapacityBuffer {
  if ("reason" in (windowOf(buffer, now, 0) ?? {})) return buffer;
  const { [Annotation.schedule]: _, [Annotation.duration]: __, ...annotations } = buffer.metadata.annotations ?? {};
  return { ...buffer, metadata: { ...buffer.metadata, annotations } };
}

function imaginaryPods(buffer: CapacityBuffer, template: Template, count: number): Pod[] {
  const { name, namespace, uid = "" } = buffer.metadata;
  const spec = withDeviceTolerations(imaginarySpec(template.spec ?? { containers: [] }));
  const common = {
    namespace,
    labels: template.metadata?.labels,
    // Nothing is lost when it moves.
    annotations: { [Annotation.doNotDisrupt]: "false" },
    ownerReferences: [{ apiVersion: BUFFER_API_VERSION, kind: "CapacityBuffer", name, uid, controller: true }],
  };
  // A claim records the UIDs that it was bought for, so these stay the same until the template changes.
  const seed = `${keyOf(buffer)} ${uid} ${stringifyJson(spec)}`;
  const prefix = createHash("sha256").update(seed).digest("hex").slice(0, 8);
  return Array.from({ length: count }, (_, at) => ({
    metadata: { ...common, name: `capacity-buffer-${name}-${at + 1}`, uid: `${prefix}-${at.toString(36)}` },
    spec,
  }));
}

/** It has no disk. A wish to be apart is dropped too: kube-scheduler binds a real pod wherever there is room. */
function imaginarySpec({ affinity, topologySpreadConstraints, ...spec }: PodSpec): PodSpec {
  const required = (terms: NonNullable<PodSpec["affinity"]>["podAffinity"]) =>
    terms?.requiredDuringSchedulingIgnoredDuringExecution &&
    pick(terms, ["requiredDuringSchedulingIgnoredDuringExecution"]);
  return {
    ...spec,
    nodeName: undefined,
    volumes: undefined,
    priority: LOWEST_PRIORITY,
    affinity: affinity && {
      nodeAffinity: affinity.nodeAffinity,
      podAffinity: required(affinity.podAffinity),
      podAntiAffinity: required(affinity.podAntiAffinity),
    },
    topologySpreadConstraints: topologySpreadConstraints?.filter((it) => it.whenUnsatisfiable === "DoNotSchedule"),
  };
}
