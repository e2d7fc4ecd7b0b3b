import { type Cluster, startCluster } from "./cluster.ts";
import { startNoOpWebhook } from "./no-op.ts";

/** How many times the small cluster fits into the large one. */
export const SCALE = 10;

/** What the benchmarks share. Each part starts when it is first asked for. */
export class Rig {
  readonly nodes: number;
  readonly launches: number;
  readonly progress: (text: string) => void;
  #cluster: Cluster | undefined;
  #smallCluster: Cluster | undefined;
  #noOp: Awaited<ReturnType<typeof startNoOpWebhook>> | undefined;

  constructor({ nodes, launches, progress }) {
    this.nodes = nodes;
    this.launches = launches;
    this.progress = progress;
  }

  /** Its webhook runs and its controller is stopped. A benchmark leaves it as it found it. */
  async cluster(): Promise<Cluster> {
    this.#cluster ??= await startCluster(this.nodes, this.progress);
    return this.#cluster;
  }

  async smallCluster(): Promise<Cluster> {
    this.#smallCluster ??= await startCluster(Math.ceil(this.nodes / SCALE), this.progress);
    return this.#smallCluster;
  }

  async noOpWebhook() {
    this.#noOp ??= await startNoOpWebhook();
    return this.#noOp;
  }

  async down(): Promise<void> {
    this.#noOp?.stop();
    await Promise.all([this.#cluster?.down(), this.#smallCluster?.down()]);
  }
}
