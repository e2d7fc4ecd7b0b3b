import { LRUCache } from "lru-cache";
import { CLASS_GROUP } from "../../shared/api/names.ts";
import type { NodeClaim } from "../../shared/api/nodeclaim.ts";
import type { NodeClass } from "../../shared/api/nodeclass.ts";
import { pause, SECOND } from "../../shared/clock.ts";
import { MissingKindError } from "../../shared/kube/errors.ts";
import { Informer } from "../../shared/kube/informer.ts";
import type { ResourceClient } from "../../shared/kube/resource.ts";
import { findOtherKarpenter } from "../../shared/ownership.ts";
import type { WebhookContext } from "../context.ts";
import { type ClaimGroup, type ClaimSummary, ClaimTally, summarize } from "./claim-tally.ts";

/** A read during a review must end well before the API server gives up on us. */
const LIVE_READ_MS = 2 * SECOND;
/** A write that we admitted may yet be rejected, and then never reaches the cache. */
const WRITE_EXPECTED_FOR_MS = 5 * SECOND;
const OBJECT_NAME = /^[a-z0-9][a-z0-9.-]{0,252}$/;

/** What admission knows of the cluster: caches, and a live read where a cache may be behind. */
export class ClusterView {
  readonly #tally = new ClaimTally();
  /** For each class that is being written, the resource version that the write replaces. */
  readonly #superseded = new LRUCache<string, number>({ max: 1000, ttl: WRITE_EXPECTED_FOR_MS });
  #classes: ResourceClient<NodeClass>;
  #cachedClasses: Informer<NodeClass> | undefined;

  constructor(private readonly context: WebhookContext) {
    this.#classes = context.kube.classes;
  }

  /** Resolves once the caches are filled. */
  async start(signal: AbortSignal): Promise<void> {
    const { kube, settings, clock, log } = this.context;
    const onError = (error: unknown) => log.warn({ error }, "cannot follow classes and claims; trying again");
    const options = { watchMs: settings.watchMs, clock, onError };

    while (!(await this.#findServedVersion().catch(onError))) {
      if (!(await pause(clock, 2 * SECOND, signal))) return;
    }
    this.#cachedClasses = new Informer(this.#classes, { ...options, trim: ({ status: _, ...rest }) => rest });
    const claims = new Informer(kube.resource<ClaimSummary>(kube.claims.spec), {
      ...options,
      trim: (claim) => summarize(claim as NodeClaim),
    });
    claims.onChange((claim, before) => this.#tally.update(claim, before));
    await Promise.all([this.#cachedClasses.start(signal), claims.start(signal)]);
  }

  claimsOf(className: string): ClaimGroup[] {
    return this.#tally.of(className);
  }

  async nodeClass(name: string): Promise<NodeClass | undefined> {
    const cached = this.#cachedClasses?.get(name);
    if (cached && Number(cached.metadata.resourceVersion) > (this.#superseded.get(name) ?? 0)) return cached;
    if (!OBJECT_NAME.test(name)) return undefined;
    return await this.#classes.get(name, { signal: AbortSignal.timeout(LIVE_READ_MS) });
  }

  /** Until the cache has moved on, a claim of this class is stamped from a live read. */
  expectWrite(className: string, replacedVersion: string | undefined): void {
    const version = replacedVersion ?? this.#cachedClasses?.get(className)?.metadata.resourceVersion;
    if (version) this.#superseded.set(className, Number(version));
  }

  async isBesideAnother(): Promise<boolean> {
    const { kube, clock } = this.context;
    return (await findOtherKarpenter(kube, clock.now(), AbortSignal.timeout(LIVE_READ_MS))) !== undefined;
  }

  /** The CRDs of an older Karpenter serve only v1alpha2, which has the same fields. */
  async #findServedVersion(): Promise<true> {
    const { kube } = this.context;
    const older = kube.resource<NodeClass>({ ...kube.classes.spec, apiVersion: `${CLASS_GROUP}/v1alpha2` });
    const ifServed = (classes: ResourceClient<NodeClass>) => classes.list({ metadataOnly: true }).then(() => classes);
    this.#classes = await ifServed(kube.classes).catch((error) => {
      if (error instanceof MissingKindError) return ifServed(older);
      throw error;
    });
    return true;
  }
}
