// What each CapacityBuffer keeps, and what that costs.

import type { Pod } from "../api/objects.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import type { World } from "../model/world.ts";
import { withBufferPods } from "../planner/consolidation/buffers.ts";
import { roundedSaving } from "../planner/consolidation/cost.ts";
import { Planning } from "../planner/planning.ts";
import { withoutSchedule } from "../planner/provisioning/buffer-demand.ts";
import type { BufferPlan } from "../planner/provisioning/buffers.ts";
import { planBuffers, provisioningVerdict } from "../planner/provisioning/buffers.ts";
import { expectedOffering } from "../scheduling/prices.ts";
import type { Amounts } from "../scheduling/requests.ts";
import { podRequests } from "../scheduling/requests.ts";
import { timestamp } from "../util/clock.ts";
import { groupBy, memoized, pick, sum } from "../util/collections.ts";
import { count, dollars, someOf } from "../util/words.ts";
import { billedFor } from "./cost/shares.ts";

/** Money is in US dollars, and null where a price is not known. */
export interface BufferReport {
  name: string;
  namespace: string | undefined;
  /** As in its conditions. */
  reason: string;
  message: string;
  /** It cannot be read, or is not allowed. */
  isIgnored: boolean;
  pods: number;
  /** Those of its pods that have room, or would on `newNodes`. */
  podsPlaced: number;
  /** Those that have its room. `ownNodes` counts the ones without a real pod, `newNodes` those that are yet to be bought. */
  nodes: string[];
  ownNodes: number;
  newNodes: number;
  hourlyPrice: number | null;
  /** The time that it is in, or else the next, and what it would cost then if the cluster were as it is now. */
  schedule?: { opensAt: string; closesAt: string; pods: number; hourlyPrice: number | null };
}

export const bufferReports = memoized((world: World): BufferReport[] =>
  reportBuffers(world, planBuffers(new Planning(world))),
);

export function reportBuffers(world: World, plan: BufferPlan): BufferReport[] {
  const isClosed = plan.demands.some(({ window }) => window && world.now < window.buysAt);
  const opened = () =>
    world.state.with({ buffers: world.state.buffers.map((each) => withoutSchedule(each, world.now)) });
  const whenOpen = isClosed ? planBuffers(new Planning({ ...world, state: opened() })) : plan;
  const [priceNow, priceWhenOpen] = [pricing(world, plan), pricing(world, whenOpen)];
  return plan.demands.map((demand, at) => {
    const { buffer, pods, problem, window } = demand;
    const hostsOf = (some: Pod[]) => [...new Set(some.flatMap((pod) => plan.purchases.placements.get(pod) ?? []))];
    const podsWhenOpen = whenOpen.demands[at]?.pods ?? [];
    return {
      name: buffer.metadata.name,
      namespace: buffer.metadata.namespace,
      ...pick(problem ?? provisioningVerdict(plan, demand), ["reason", "message"]),
      isIgnored: problem !== undefined,
      pods: pods.length,
      podsPlaced: pods.filter((pod) => plan.purchases.placements.has(pod)).length,
      nodes: [...new Set(hostsOf(pods).flatMap((host) => (host.kind === "existing" ? host.name : [])))],
      ownNodes: hostsOf(pods.filter((pod) => !plan.sharing.has(pod))).length,
      newNodes: hostsOf(pods).filter(({ kind }) => kind === "new").length,
      hourlyPrice: priceNow(pods),
      schedule: window && {
        opensAt: timestamp(window.opensAt),
        closesAt: timestamp(window.closesAt),
        pods: podsWhenOpen.length,
        hourlyPrice: priceWhenOpen(podsWhenOpen),
      },
    };
  });
}

/** Buffers divide the price of a node that only they use. Of any other they pay for the share that they request. */
function pricing(world: World, { purchases: { placements }, sharing }: BufferPlan): (pods: Pod[]) => number | null {
  const { offerings } = new Planning(world);
  const prices = new Map<Pod, number>();
  for (const [host, placed] of groupBy(placements, ([, each]) => each)) {
    // A Node without a NodeClaim is in no price of ours.
    const { price = NaN, allocatable = {} as Amounts } =
      host.kind === "new"
        ? { price: host.hourlyPrice, allocatable: host.instanceType.allocatable }
        : {
            price: host.claim
              ? (billedFor(world, [world.state.claim(host.claim.metadata.name) ?? host.claim]).hourlyPrice ?? NaN)
              : 0,
            allocatable: host.claim && expectedOffering(offerings, host.claim)?.instanceType.allocatable,
          };
    const shareOf = (pod: Pod) =>
      Math.max(...Object.entries(podRequests(pod)).map(([name, amount]) => amount / (allocatable[name] || Infinity)));
    const total = sum(placed, ([pod]) => shareOf(pod));
    for (const [pod] of placed)
      prices.set(pod, price * (sharing.has(pod) ? shareOf(pod) : shareOf(pod) / total || 1 / placed.length));
  }
  return (pods) => roundedSaving(sum(pods, (pod) => prices.get(pod) ?? 0)) ?? null;
}

const priced = (hourlyPrice: number | null) => (hourlyPrice === null ? "an unknown price" : dollars(hourlyPrice));

/** Clauses to follow the buffer's name. */
export function describeBuffer(report: BufferReport): { keeps?: string; schedule?: string } {
  const { pods, podsPlaced, nodes, ownNodes, newNodes, hourlyPrice, schedule } = report;
  const where = [nodes.length > 0 && someOf(nodes, 3), newNodes > 0 && count(newNodes, "new node")].filter(Boolean);
  const own = ownNodes > 0 ? `; ${count(ownNodes, "node is", "nodes are")} there only for buffers` : "";
  const then = schedule && pods === 0 ? `, for ${count(schedule.pods, "pod")} at ${priced(schedule.hourlyPrice)}` : "";
  return {
    keeps:
      where.length > 0
        ? `room for ${count(podsPlaced, "pod")} on ${where.join(" and ")}, at ${priced(hourlyPrice)}${own}`
        : undefined,
    schedule: schedule && `scheduled from ${schedule.opensAt} to ${schedule.closesAt}${then}`,
  };
}

/** One line for each buffer, for `plan` and `cost`. */
export function summaryOfBuffer(report: BufferReport): string {
  const { keeps, schedule } = describeBuffer(report);
  const state = report.podsPlaced === report.pods && (keeps ?? schedule) ? undefined : report.message;
  const name = `CapacityBuffer ${report.namespace}/${report.name}${report.isIgnored ? " is ignored" : ""}`;
  return `${name}: ${[state, keeps, schedule].filter(Boolean).join("; ")}.`;
}

/** The cluster with the buffers' room as pods on its nodes, so that repacking does not take that room for waste. */
export const withSpareRoom = (world: World): ClusterState => withBufferPods(new Planning(world)).state;
