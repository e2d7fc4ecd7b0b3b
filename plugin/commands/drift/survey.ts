import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import { isDeleting } from "../../../shared/api/objects.ts";
import { examine, type Finding } from "../../../shared/disruption/drift/claim-drift.ts";
import { Detective } from "../../../shared/disruption/drift/explainer.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import type { Clock } from "../../../shared/util/clock.ts";
import { SECOND } from "../../../shared/util/clock.ts";
import { readWorkloads, type Workloads } from "../../cli/cluster.ts";
import type { Fleet } from "../../cli/fleet.ts";
import type { Chooser } from "../../cli/select.ts";
import { type DriftReport, reportDrift } from "./report.ts";

/** A watch must not list a large cluster's pods for every claim that changes. */
const WORKLOADS_KEEP_MS = 20 * SECOND;

/** Looks at the chosen claims of a fleet, as often as it is asked to. */
export class Surveyor {
  readonly #detective = new Detective();
  #lastRead: { workloads: Workloads; claims: Set<string>; at: number } | undefined;

  constructor(
    private readonly kube: KubeClient,
    private readonly clock: Clock,
    private readonly choose: Chooser,
  ) {}

  async findings(fleet: Fleet): Promise<Finding[]> {
    const claims = await this.choose(fleet);
    this.#detective.study(fleet);
    return claims.map((claim) => examine(fleet, claim, this.#detective));
  }

  /** Pods are read only for the nodes that have drifted. */
  async report(fleet: Fleet): Promise<DriftReport> {
    const findings = await this.findings(fleet);
    const waiting = findings.filter(({ claim, drifted }) => drifted && !isDeleting(claim)).map(({ claim }) => claim);
    return reportDrift(fleet, findings, await this.#workloadsOn(waiting), this.clock.now());
  }

  async #workloadsOn(claims: NodeClaim[]): Promise<Workloads> {
    const [last, names] = [this.#lastRead, claims.map(({ metadata }) => metadata.name)];
    const isFresh = last && this.clock.now() < last.at + WORKLOADS_KEEP_MS;
    if (isFresh && names.every((name) => last.claims.has(name))) return last.workloads;
    const workloads = await readWorkloads(this.kube, claims);
    this.#lastRead = { workloads, claims: new Set(names), at: this.clock.now() };
    return workloads;
  }
}
