// The controllers of workloads. The cluster's state has only pods, so each workload is read off the pods that it owns.

import type { Pod, ReplicaSet } from "../api/objects.ts";
import { createdAt, isDeleting, keyOf } from "../api/objects.ts";
import { belongsToNode, ownerKeyOf, ownerOf } from "../api/pods.ts";
import { isMovable } from "../model/pods.ts";
import { replicaSetKeyOf, surgeMarkOf } from "../model/surge.ts";
import { SECOND } from "../util/clock.ts";
import { getOrCreate, groupBy, pick } from "../util/collections.ts";
import type { SimulatedApi } from "./api.ts";
import { isReady, type Pods } from "./pods.ts";
import type { SimulatedEvent, WorkloadCourse } from "./types.ts";

/** Of a Deployment's default strategy. */
const ROLLING_SHARE = 0.25;
const REVISION = "pod-template-hash";

interface Workload extends Pick<WorkloadCourse, "ready" | "roseAt"> {
  kind: string;
  template: Pod;
  replicas: number;
  pods: Map<string, Pod>;
  /** The UIDs of the pods that a rolling update has yet to replace. */
  outdated: Set<string | undefined>;
  runsForMs?: number;
  /** For a StatefulSet, by name: its pods differ in their labels and volume claims. */
  members: Map<string, Pod>;
}

const ordinalOf = (name: string) => Number(/\d+$/.exec(name)?.[0]);

export class Workloads {
  readonly #all = new Map<string, Workload>();
  readonly #stale = new Set<Workload>();

  constructor(
    private readonly api: SimulatedApi,
    private readonly pods: () => Pods,
  ) {
    for (const pod of api.state.pods.filter((each) => !belongsToNode(each))) {
      const { kind, name } = ownerOf(pod);
      const workload = this.#find(name, kind, pod);
      workload.pods.set(keyOf(pod), pod);
      if (isMovable(pod)) workload.replicas++;
      if (isReady(pod)) workload.ready.fewest = workload.ready.last = ++workload.ready.first;
      if (kind === "StatefulSet") workload.members.set(pod.metadata.name, pod);
      if (createdAt(pod) > createdAt(workload.template)) workload.template = pod;
    }
    api.watch("replicaSets", (replicaSet, before) => {
      if (replicaSet && before && surgeMarkOf(replicaSet) !== surgeMarkOf(before)) this.#followSurge(replicaSet);
    });
    api.watch("pods", (pod, before) => {
      const either = (pod ?? before) as Pod;
      const workload = belongsToNode(either) ? undefined : this.#of(either);
      if (!workload) return;
      if (pod) workload.pods.set(keyOf(pod), pod);
      else workload.pods.delete(keyOf(either));
      this.#stale.add(workload);
      const change = Number(pod !== undefined && isReady(pod)) - Number(before !== undefined && isReady(before));
      workload.ready.last += change;
      workload.ready.fewest = Math.min(workload.ready.fewest, workload.ready.last);
      if (change > 0) workload.roseAt = api.now;
      if (pod && change > 0) api.after(workload.runsForMs ?? Infinity, () => this.#complete(workload, pod));
    });
  }

  get courses(): Map<string, WorkloadCourse> {
    return new Map(
      [...this.#all].map(([key, { replicas, pods, ready, roseAt }]) => [
        key,
        { replicas, pods: [...pods.values()], ready, roseAt },
      ]),
    );
  }

  scaleOf(pod: Pod): [workload: string, replicas: number] {
    return [ownerOf(pod).name, this.#of(pod)?.replicas ?? 1];
  }

  /** Two kinds may share a name. */
  change(name: string, { kind, replicas, restarts }: { kind?: string; replicas?: number; restarts?: boolean }): void {
    for (const [key, workload] of this.#all) {
      if (key !== `${kind ?? workload.kind} ${name}`) continue;
      workload.replicas = replicas ?? workload.replicas;
      if (restarts) this.#rollTo(workload, workload.template, name);
      this.#stale.add(workload);
    }
  }

  deploy({ kind, template, replicas, runsForMs }: Extract<SimulatedEvent, { type: "deploy" }>): void {
    const workload = Object.assign(this.#find(keyOf(template), kind, template), { replicas, runsForMs });
    workload.members.clear();
    this.#rollTo(workload, template, keyOf(template));
    this.#stale.add(workload);
    if (kind === "Pod" && workload.pods.size === 0) this.#create(template, template.metadata.name);
  }

  /** Returns whether there was anything to look at. */
  reconcile(): boolean {
    const stale = [...this.#stale];
    this.#stale.clear();
    for (const workload of stale) {
      if (workload.kind === "StatefulSet") this.#keepMembers(workload);
      else if (workload.kind !== "Pod") this.#keepReplicas(workload);
      if (workload.kind === "Deployment") this.#updateObjects(workload);
    }
    return stale.length > 0;
  }

  /** A Deployment rolls away from a ReplicaSet whose template has been changed, and back to it when that is undone. */
  #followSurge(replicaSet: ReplicaSet): void {
    const key = `${replicaSet.metadata.namespace}/${replicaSet.metadata.ownerReferences?.[0]?.name}`;
    const workload = this.#all.get(`Deployment ${key}`);
    if (!workload) return;
    const isOwn = (pod: Pod) => replicaSetKeyOf(pod) === keyOf(replicaSet);
    const pods = [...workload.pods.values()];
    if (!surgeMarkOf(replicaSet)) {
      workload.template = pods.find(isOwn) ?? workload.template;
      workload.outdated = new Set(pods.filter((pod) => !isOwn(pod)).map(({ metadata }) => metadata.uid));
    } else if (isOwn(workload.template)) this.#rollTo(workload, workload.template, key);
    this.#stale.add(workload);
  }

  /** Where the state has the Deployment, its replicas and its ReplicaSets follow the pods. */
  #updateObjects({ template, replicas, pods }: Workload): void {
    const { api } = this;
    const deployment = api.get("deployments", ownerOf(template).name);
    if (!deployment) return;
    const { name, namespace } = deployment.metadata;
    if (deployment.spec?.replicas !== replicas) api.patch("deployments", deployment, { spec: { replicas } });
    const bySet = groupBy([...pods.values()], replicaSetKeyOf);
    for (const [key, members] of bySet) {
      const ownerReferences = [{ apiVersion: "apps/v1", kind: "Deployment", name, uid: "", controller: true }];
      const metadata = { name: key.slice(key.indexOf("/") + 1), namespace, ownerReferences };
      const replicaSet = api.get("replicaSets", key) ?? api.create("replicaSets", { metadata, spec: deployment.spec });
      const active = members.filter((pod) => !isDeleting(pod)).length;
      if (replicaSet.spec?.replicas !== active) api.patch("replicaSets", replicaSet, { spec: { replicas: active } });
    }
  }

  #of(pod: Pod): Workload | undefined {
    return this.#all.get(ownerKeyOf(pod));
  }

  #find(name: string, kind: string, template: Pod): Workload {
    const create = () => ({
      kind,
      template,
      replicas: 0,
      pods: new Map(),
      outdated: new Set<string>(),
      members: new Map(),
      ready: { first: 0, fewest: 0, last: 0 },
    });
    return getOrCreate(this.#all, `${kind} ${name}`, create);
  }

  #rollTo(workload: Workload, { metadata, spec }: Pod, key: string): void {
    const [{ kind }, name, hash] = [workload, key.slice(key.indexOf("/") + 1), this.api.newId()];
    const isDeployment = kind === "Deployment";
    const owner = {
      apiVersion: "",
      uid: "",
      controller: true,
      ...(isDeployment ? { kind: "ReplicaSet", name: `${name}-${hash}` } : { kind, name }),
    };
    const labels = isDeployment ? { ...metadata.labels, [REVISION]: hash } : metadata.labels;
    workload.template = { metadata: { ...metadata, labels, ownerReferences: [owner] }, spec };
    workload.outdated = new Set([...workload.pods.values()].map((pod) => pod.metadata.uid));
  }

  #keepReplicas({ pods, template, replicas, outdated }: Workload): void {
    const active = [...pods.values()].filter((pod) => !isDeleting(pod));
    if (outdated.size === 0 && active.length === replicas) return;
    const isOld = ({ metadata }: Pod) => outdated.has(metadata.uid);
    const [old, current] = [active.filter(isOld), active.filter((pod) => !isOld(pod))];
    const surge = old.length > 0 ? Math.ceil(replicas * ROLLING_SHARE) : 0;
    const missing = Math.min(replicas - current.length, replicas + surge - active.length);
    for (let made = 0; made < missing; made++) this.#create(template);

    const spare =
      active.length - (replicas - Math.floor(replicas * ROLLING_SHARE)) - current.filter((pod) => !isReady(pod)).length;
    const going = [
      ...this.#firstToGo(current, current.length - replicas, active),
      ...this.#firstToGo(old, spare, active),
    ];
    for (const pod of going) this.pods().delete(pod);
  }

  /** A ReplicaSet gives up the pods that are not ready, then those that share a node, then the young ones. */
  #firstToGo(pods: readonly Pod[], count: number, related: readonly Pod[]): Pod[] {
    if (count <= 0 || pods.length === 0) return [];
    const byNode = groupBy(related, (pod) => pod.spec?.nodeName);
    const ranked = pods.map((pod) => ({
      pod,
      progress: Number(!!pod.spec?.nodeName) + Number(isReady(pod)),
      cost: Number(pod.metadata.annotations?.["controller.kubernetes.io/pod-deletion-cost"]) || 0,
      neighbours: byNode.get(pod.spec?.nodeName)?.length ?? 0,
      // It compares ages by their powers of two, and breaks ties by UID.
      age: Math.floor(Math.log2((this.api.now - createdAt(pod) || SECOND) * 1e6)) + this.api.random(),
    }));
    ranked.sort((a, b) => a.progress - b.progress || a.cost - b.cost || b.neighbours - a.neighbours || a.age - b.age);
    return ranked.slice(0, count).map(({ pod }) => pod);
  }

  /** All at once, as with `podManagementPolicy: Parallel`, which a pod does not show. Updates go one at a time. */
  #keepMembers(workload: Workload): void {
    const { pods, members, template, replicas, outdated } = workload;
    const prefix = template.metadata.ownerReferences?.[0]?.name;
    for (let ordinal = 0; members.size < replicas; ordinal++) {
      const name = `${prefix}-${ordinal}`;
      if (!members.has(name)) members.set(name, this.#withOwnVolumes(template, name));
    }
    for (const name of [...members.keys()].sort((a, b) => ordinalOf(a) - ordinalOf(b)).slice(replicas))
      members.delete(name);
    const present = new Map([...pods.values()].map((pod) => [pod.metadata.name, pod]));
    for (const [name, member] of members) if (!present.has(name)) this.#create(member, name);
    for (const [name, pod] of present) if (!members.has(name) && !isDeleting(pod)) this.pods().delete(pod);
    const next =
      [...pods.values()].every(isReady) && [...pods.values()].findLast(({ metadata }) => outdated.has(metadata.uid));
    if (next) this.pods().delete(next);
  }

  /** A claim that is named after the template's pod stands for a `volumeClaimTemplate`. */
  #withOwnVolumes(template: Pod, podName: string): Pod {
    const { name, namespace } = template.metadata;
    const volumes = template.spec?.volumes?.map((volume) => {
      const model = volume.persistentVolumeClaim?.claimName;
      if (!model?.endsWith(`-${name}`)) return volume;
      const claimName = model.slice(0, -name.length) + podName;
      const spec = { ...this.api.get("volumeClaims", `${namespace}/${model}`)?.spec, volumeName: undefined };
      if (!this.api.get("volumeClaims", `${namespace}/${claimName}`))
        this.api.create("volumeClaims", { metadata: { name: claimName, namespace }, spec });
      return { ...volume, persistentVolumeClaim: { claimName } };
    });
    return { ...template, spec: template.spec && { ...template.spec, volumes } };
  }

  #create({ metadata, spec }: Pod, name?: string): void {
    const { ownerReferences, managedFields } = metadata;
    this.api.create("pods", {
      metadata: {
        ...pick(metadata, ["namespace", "labels", "annotations"]),
        ownerReferences,
        managedFields,
        name,
        generateName: `${ownerReferences?.[0]?.name}-`,
      },
      spec: spec && { ...spec, nodeName: undefined },
      status: { phase: "Pending" },
    });
  }

  #complete(workload: Workload, started: Pod): void {
    const pod = this.api.latest("pods", started);
    if (!pod || !isReady(pod)) return;
    workload.replicas = Math.max(workload.replicas - 1, 0);
    this.api.remove("pods", pod);
  }
}
