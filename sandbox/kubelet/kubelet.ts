import type { Node } from "../../shared/api/objects.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { ignoring, isConflict } from "../../shared/kube/errors.ts";
import { backoffMs, MINUTE, SECOND } from "../../shared/util/clock.ts";
import { messageOf } from "../../shared/util/errors.ts";
import type { BootedVm, NetworkVariant, NodeState } from "../azure/contract.ts";
import { runsControllerManager, type SandboxContext } from "../runtime/context.ts";
import { NodeHealth } from "./health.ts";
import { cloudPatch, nodeOf } from "./node-object.ts";
import type { KubeletSetup } from "./provision.ts";
import { bootstrapClient } from "./tls-bootstrap.ts";

const HEARTBEAT_MS = 3 * MINUTE;

/** The life of one node, from its first request to the API server until its VM is powered off. */
export class Kubelet {
  #client: KubeClient | undefined;
  readonly #health: NodeHealth;
  readonly #power = new AbortController();

  constructor(
    private readonly context: SandboxContext,
    private readonly network: NetworkVariant,
    private readonly vm: BootedVm,
    private readonly setup: KubeletSetup,
  ) {
    this.#health = new NodeHealth(context, vm.name);
  }

  /** The node's own client, while it is registered and running. */
  get client(): KubeClient | undefined {
    return this.#health.isKubeletDead ? undefined : this.#client;
  }

  async setState(change: Partial<NodeState>): Promise<void> {
    await this.#persist("report its health", () => this.#health.set(change));
  }

  powerOff(): void {
    this.#client = undefined;
    this.#power.abort();
  }

  /** Resolves once the VM is off and its Node, if it has one, says so. */
  async run(onJoined: () => void): Promise<void> {
    const { context, vm } = this;
    const { signal } = this.#power;
    try {
      const client = await this.#persist("authenticate", () => bootstrapClient(context, vm.name, this.setup, signal));
      const node = await this.#persist("register", () => this.#register(client));
      await this.#persist("report its health", () => this.#health.registered(node.status?.conditions));
      await this.#persist("initialize", () => this.#initialize());
      signal.throwIfAborted();
      this.#client = client;
      context.log.info({ vm: vm.name }, "joined");
      onJoined();
      for (;;) {
        if (this.client && runsControllerManager(context.plan)) {
          await this.#persist("renew its lease", () => this.#renew(client, node));
        }
        await context.clock.sleep(HEARTBEAT_MS, signal);
      }
    } catch {
      // Only the loss of power ends the steps above.
      await this.#persist("be marked not ready", () => this.#health.poweredOff(), context.signal);
    }
  }

  async #register({ nodes }: KubeClient): Promise<Node> {
    const node = nodeOf(this.vm, this.setup, this.network, this.context.clock.now());
    const created = await nodes.create(node).catch(ignoring(isConflict));
    return created ?? nodes.patchStatus(node.metadata.name, { status: node.status });
  }

  async #initialize(): Promise<void> {
    const { nodes } = this.context.kube;
    // The controller manager edits the taints of a new Node too.
    for (let node = await nodes.get(this.vm.name); node; node = await nodes.get(this.vm.name)) {
      if (await nodes.patchAsRead(node, cloudPatch(node, this.vm, this.network)).catch(ignoring(isConflict))) return;
    }
  }

  #renew({ leases }: KubeClient, { metadata: { name, uid = "" } }: Node) {
    const renewTime = new Date(this.context.clock.now()).toISOString().replace("Z", "000Z");
    return leases.in("kube-node-lease").apply({
      metadata: { name, ownerReferences: [{ apiVersion: "v1", kind: "Node", name, uid }] },
      spec: { holderIdentity: name, leaseDurationSeconds: (2 * HEARTBEAT_MS) / SECOND, renewTime },
    });
  }

  /** A kubelet never gives up. Each new reason for failing is logged once. */
  async #persist<T>(goal: string, attempt: () => Promise<T>, signal = this.#power.signal): Promise<T> {
    let logged: string | undefined;
    for (let failures = 1; ; failures++) {
      signal.throwIfAborted();
      try {
        return await attempt();
      } catch (error) {
        signal.throwIfAborted();
        if (messageOf(error) !== logged) this.context.log.warn({ vm: this.vm.name, error }, `cannot ${goal}`);
        logged = messageOf(error);
        await this.context.clock.sleep(backoffMs(failures, 250, 5 * SECOND), signal);
      }
    }
  }
}
