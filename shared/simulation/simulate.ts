// Runs a cluster forward: it decides, carries out the actions, binds pods, and jumps to the next moment at which anything is due.

import type { KubeObject, NodeClaim, NodePool, Pod } from "../api/objects.ts";
import { keyOf } from "../api/objects.ts";
import type { ClusterState } from "../model/cluster-state.ts";
import type { Kind, ObjectOf } from "../model/kinds.ts";
import type { World } from "../model/world.ts";
import { METHODS } from "../planner/decide.ts";
import { bufferDemands, withoutSchedule } from "../planner/provisioning/buffer-demand.ts";
import { HOUR, MINUTE, SECOND } from "../util/clock.ts";
import { SimulatedApi } from "./api.ts";
import { Azure } from "./azure.ts";
import { bindPods, startDaemons } from "./binding.ts";
import { Controller, deleteSimulatedClaim, EFFORT_OF_A_PASS, neverExpiring } from "./controller.ts";
import { Pods } from "./pods.ts";
import { nodeTimes, spareMemoryIn } from "./times.ts";
import type { SimulatedEvent, SimulationLimits, Timeline } from "./types.ts";
import { Workloads } from "./workloads.ts";

/** Longer than a launch backs off by default. */
const QUIET_MS = 35 * MINUTE;
/** Loops that keep each other busy at one moment go on a second later, as the real ones would. */
const MOST_ROUNDS = 20;
/** Of trying one pod on one node. It is counted beforehand, as a lost zone can make that more than all the effort. */
const EFFORT_OF_A_FILTER = 0.01;
const USUAL_TIMES = { bootSpread: 0.2, podStartMs: 15 * SECOND, deleteMs: MINUTE };

export function simulate(start: World, events: readonly SimulatedEvent[], limits: SimulationLimits): Timeline {
  const state = limits.isRough ? withoutTimers(start) : start.state;
  const world = { ...start, state, now: Math.ceil(start.now / SECOND) * SECOND };
  const { effort = Infinity, quietMs = QUIET_MS, methods = METHODS } = limits;
  const { startMs, drainMs, assumed } = nodeTimes(world.state);
  const times = {
    bootMs: startMs,
    spareMemory: spareMemoryIn(world.state),
    ...USUAL_TIMES,
    // A removal takes as long as the end of its pods and of its VM together.
    deleteMs: Math.min(USUAL_TIMES.deleteMs, drainMs / 2),
    podStopMs: Math.max(drainMs - USUAL_TIMES.deleteMs, drainMs / 2),
    isDrainMeasured: !assumed.includes("drain"),
    ...limits.times,
  };
  const api = new SimulatedApi(
    world,
    limits,
    limits.isRough ? Math.max(Math.round(times.bootMs / 6 / SECOND), 10) * SECOND : SECOND,
  );
  const workloads: Workloads = new Workloads(api, () => pods);
  const pods = new Pods(api, times, (pod) => workloads.scaleOf(pod));
  const azure = new Azure(api, world);
  const controller = new Controller(api, azure, pods, world, { methods, quietMs, times, isRough: limits.isRough });
  for (const event of events)
    api.after(event.afterMs, () => happen(event, { api, workloads, pods, azure, controller }));

  let mayBind = true;
  for (const kind of ["nodes", "pods", "volumeClaims"] as const) {
    api.watch(kind, (object, before) => {
      // A change of status alone makes no room.
      mayBind ||= object?.spec !== before?.spec || object?.metadata !== before?.metadata;
    });
  }
  function settle(): void {
    for (let round = 0; round < MOST_ROUNDS; round++) {
      while (workloads.reconcile());
      if (mayBind && pods.unboundCount > 0) {
        const { pods: all, nodes } = api.state;
        controller.effort += EFFORT_OF_A_PASS + all.length + EFFORT_OF_A_FILTER * pods.unboundCount * nodes.size;
        if (controller.effort > effort) return;
        bindPods(api, pods, world.policy.rules);
      }
      mayBind = false;
      pods.updatePdbs();
      if (controller.nextAt > api.now) return;
      controller.run();
    }
  }

  const endsAt = world.now + limits.forMs;
  let [spent, pendingMs] = [0, 0];
  for (;;) {
    api.runDueTasks();
    settle();
    limits.onMoment?.(api.state, api.now);
    const dueAt = Math.min(api.nextTaskAt, controller.nextAt);
    const nextAt = api.now + api.rounded(Math.max(dueAt - api.now, 1));
    const isLast = nextAt > endsAt || controller.effort > effort;
    const spanMs = (isLast ? endsAt : nextAt) - api.now;
    spent += (azure.hourlyPrice * spanMs) / HOUR;
    pendingMs += pods.unboundCount * spanMs;
    if (isLast) {
      const end =
        controller.effort > effort
          ? "effort"
          : api.now - api.changedAt >= quietMs || dueAt === Infinity
            ? "rest"
            : "time";
      const { entries, changedAt: settledAt } = api;
      return {
        end,
        world: controller.world,
        settledAt,
        entries,
        workloads: workloads.courses,
        spent,
        hourlyPrice: azure.hourlyPrice,
        pendingMs,
        effort: controller.effort,
      };
    }
    api.now = nextAt;
  }
}

/** A preview shows what a change does, and not what time does: no claim expires, and no buffer's schedule opens or closes. */
function withoutTimers(world: World): ClusterState {
  const open = bufferDemands(world).filter(({ window }) => !window || world.now >= window.buysAt);
  const buffers = open.flatMap(({ buffer, problem }) => (problem ? [] : withoutSchedule(buffer, world.now)));
  return world.state.with({ claims: world.state.claims.map(neverExpiring), buffers });
}

interface Parts {
  api: SimulatedApi;
  workloads: Workloads;
  pods: Pods;
  azure: Azure;
  controller: Controller;
}

function happen(event: SimulatedEvent, { api, workloads, pods, azure, controller }: Parts): void {
  const { vms } = controller;
  switch (event.type) {
    case "scale":
    case "restart":
      workloads.change(event.workload, event.type === "scale" ? event : { restarts: true });
      break;
    case "deploy":
      for (const claim of event.volumeClaims ?? [])
        if (!api.get("volumeClaims", keyOf(claim))) api.create("volumeClaims", claim);
      workloads.deploy(event);
      break;
    case "apply":
      for (const [kind, objects] of Object.entries(event.lists) as [Kind, ObjectOf<Kind>[]][]) {
        for (const object of objects) api.put(kind, withOurAnnotations(object, api.get(kind, keyOf(object))));
      }
      if (event.lists.daemonSets) startDaemons(api, pods, api.list("nodes"), api.state);
      break;
    case "delete":
      deleteObject(api, pods, event.kind, event.name);
      break;
    case "sellOut":
    case "breakBoot": {
      const filters = event.type === "sellOut" ? azure.soldOut : azure.neverJoining;
      filters.add(event);
      api.after(event.forMs ?? Infinity, () => filters.delete(event));
      break;
    }
    case "breakPods":
      pods.brokenWorkloads.add(event.workload);
      api.after(event.forMs ?? Infinity, () => pods.brokenWorkloads.delete(event.workload));
      break;
    case "evictSpot": {
      const { state } = api;
      for (const node of vms.nodesMatching(event.names ? event : { ...event, capacityType: "spot" }))
        vms.evictSpot(node, state.claimOf(node), event.withNotice);
      break;
    }
    case "breakNodes":
      for (const node of vms.nodesMatching(event)) vms.breakNode(node, event.how, event.forMs);
      break;
    case "restartController":
      controller.restart(event.downMs, event.afterWrites);
  }
}

/** An apply leaves alone what the controller has written, such as back-offs. */
function withOurAnnotations<T extends KubeObject>(object: T, live: T | undefined): T {
  const annotations = { ...live?.metadata.annotations, ...object.metadata.annotations };
  return { ...object, metadata: { ...object.metadata, annotations } };
}

function deleteObject(api: SimulatedApi, pods: Pods, kind: Kind, name: string): void {
  const [object, { state }] = [api.get(kind, name), api];
  if (!object) return;
  if (kind === "claims") deleteSimulatedClaim(api, object as NodeClaim);
  else if (kind === "pods") pods.delete(object as Pod);
  else api.remove(kind, object);
  for (const claim of kind === "pools" ? state.claimsOf(object as NodePool) : []) deleteSimulatedClaim(api, claim);
}
