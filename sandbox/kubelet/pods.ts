import { isDeleting, keyOf, type Pod } from "../../shared/api/objects.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { ignoring, isConflict } from "../../shared/kube/errors.ts";
import { Informer } from "../../shared/kube/informer.ts";
import { trimPod } from "../../shared/state/trim.ts";
import { pause, SECOND, timestamp } from "../../shared/util/clock.ts";
import type { SandboxContext } from "../runtime/context.ts";

const RUNNING_CONDITIONS = ["PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"];

/** Starts and ends the pods of all nodes from one watch. No container runs: a pod is ready at once, and ends at once. */
export class PodRunner {
  readonly #pods: Informer<Pod>;
  readonly #busy = new Set<string>();

  constructor(
    private readonly context: SandboxContext,
    /** The client of a node, while that node runs. */
    private readonly clientOf: (node: string) => KubeClient | undefined,
  ) {
    this.#pods = new Informer(context.kube.pods, {
      fieldSelector: "spec.nodeName!=",
      listsCached: true,
      trim: (pod) => (pod.status?.phase === "Pending" ? pod : trimPod(pod)),
      indexes: { node: (pod) => pod.spec?.nodeName },
    });
    this.#pods.onChange((pod) => pod && void this.#sync(keyOf(pod)));
    void this.#pods.start(context.signal);
  }

  /** Takes up the pods that were bound to a node before it joined. */
  adopt(node: string): void {
    for (const pod of this.#pods.byIndex("node", node)) void this.#sync(keyOf(pod));
  }

  async #sync(key: string): Promise<void> {
    if (this.#busy.has(key)) return;
    this.#busy.add(key);
    const { clock, log, signal } = this.context;
    let handled: Pod | undefined;
    for (let pod = this.#pods.get(key); pod && pod !== handled; pod = this.#pods.get(key)) {
      try {
        // After a conflict, a newer version is on its way.
        await this.#advance(pod).catch(ignoring(isConflict));
        handled = pod;
      } catch (error) {
        log.debug({ pod: key, error }, "cannot update a pod");
        if (!(await pause(clock, SECOND, signal))) break;
      }
    }
    this.#busy.delete(key);
  }

  async #advance(pod: Pod): Promise<void> {
    const { name, namespace, uid, deletionGracePeriodSeconds } = pod.metadata;
    const pods = this.clientOf(pod.spec?.nodeName ?? "")?.pods.in(namespace);
    if (isDeleting(pod)) {
      if (deletionGracePeriodSeconds !== 0) await pods?.delete(name, { uid, gracePeriodSeconds: 0 });
    } else if (pod.status?.phase === "Pending") {
      const status = runningStatus(pod, timestamp(this.context.clock.now()));
      await pods?.patchAsRead(pod, { status }, { subresource: "status" });
    }
  }
}

const runningStatus = ({ spec, status }: Pod, now: string): Pod["status"] => ({
  phase: "Running",
  startTime: now,
  conditions: [
    ...(status?.conditions?.filter(({ type }) => !RUNNING_CONDITIONS.includes(type)) ?? []),
    ...RUNNING_CONDITIONS.map((type) => ({ type, status: "True", lastTransitionTime: now })),
  ],
  containerStatuses: spec?.containers.map(({ name, image = "" }) => ({
    name,
    image,
    imageID: "",
    ready: true,
    started: true,
    restartCount: 0,
    state: { running: { startedAt: now } },
  })),
});
