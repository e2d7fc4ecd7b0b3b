import type { Node } from "../../shared/api/objects.ts";
import type { KubeClient } from "../../shared/kube/client.ts";
import { ignoring, isConflict, isNotFound } from "../../shared/kube/errors.ts";
import { backoffMs, MINUTE, SECOND } from "../../shared/util/clock.ts";
import { messageOf } from "../../shared/util/errors.ts";
import type { Guest, NetworkVariant } from "../azure/contract.ts";
import { runsControllerManager, type Site } from "../runtime/context.ts";
import { cloudPatch, nodeOf, silentStatus } from "./node-object.ts";
import type { KubeletSetup } from "./provision.ts";
import { bootstrapClient } from "./tls-bootstrap.ts";

const HEARTBEAT_MS = 3 * MINUTE;

/** The life of one node, from its first request to the API server until its VM is powered off. */
export class Kubelet {
  /** The node's own client, while it is registered and running. */
  client: KubeClient | undefined;
  readonly #power = new AbortController();

  constructor(
    private readonly site: Site,
    private readonly network: NetworkVariant,
    private readonly guest: Guest,
    private readonly setup: KubeletSetup,
  ) {}

  powerOff(): void {
    this.client = undefined;
    this.#power.abort();
  }

  /** Resolves once the VM is off and its Node, if it has one, says so. */
  async run(onJoined: () => void): Promise<void> {
    const { site, guest } = this;
    const { signal } = this.#power;
    try {
      const client = await this.#persist("authenticate", () => bootstrapClient(site, guest.name, this.setup, signal));
      const node = await this.#persist("register", () => this.#register(client));
      await this.#persist("initialize", () => this.#initialize());
      signal.throwIfAborted();
      this.client = client;
      site.log.info({ vm: guest.name }, "joined");
      onJoined();
      for (;;) {
        if (runsControllerManager(site.plan)) await this.#persist("renew its lease", () => this.#renew(client, node));
        await site.clock.sleep(HEARTBEAT_MS, signal);
      }
    } catch {
      // Only the loss of power ends the steps above.
      const report = () => site.kube.nodes.patchStatus(guest.name, silentStatus(site.clock.now()));
      await this.#persist("be marked not ready", () => report().catch(ignoring(isNotFound)), site.signal);
    }
  }

  async #register({ nodes }: KubeClient): Promise<Node> {
    const node = nodeOf(this.guest, this.setup, this.network, this.site.clock.now());
    const created = await nodes.create(node).catch(ignoring(isConflict));
    return created ?? nodes.patchStatus(node.metadata.name, { status: node.status });
  }

  async #initialize(): Promise<void> {
    const { nodes } = this.site.kube;
    // The controller manager edits the taints of a new Node too.
    for (let node = await nodes.get(this.guest.name); node; node = await nodes.get(this.guest.name)) {
      if (await nodes.patchAsRead(node, cloudPatch(node, this.guest, this.network)).catch(ignoring(isConflict))) return;
    }
  }

  #renew({ leases }: KubeClient, { metadata: { name, uid = "" } }: Node) {
    const renewTime = new Date(this.site.clock.now()).toISOString().replace("Z", "000Z");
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
        if (messageOf(error) !== logged) this.site.log.warn({ vm: this.guest.name, error }, `cannot ${goal}`);
        logged = messageOf(error);
        await this.site.clock.sleep(backoffMs(failures, 250, 5 * SECOND), signal);
      }
    }
  }
}
