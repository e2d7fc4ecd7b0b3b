import type { KubeClient } from "../../shared/kube/client.ts";
import { isDeleting } from "../../shared/kube/objects.ts";
import type { Context } from "../context.ts";
import type { Fleet } from "../fleet/fleet.ts";
import { readWorkloads } from "../fleet/read.ts";
import type { Chooser } from "../fleet/select.ts";
import { Detective } from "./detective.ts";
import { examine, type Finding } from "./findings.ts";
import { type DriftReport, reportDrift } from "./report.ts";

/** Looks at the chosen claims of a fleet, as often as it is asked to. */
export class Surveyor {
  readonly #detective = new Detective();

  constructor(
    private readonly context: Context,
    private readonly kube: KubeClient,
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
    return reportDrift(fleet, findings, await readWorkloads(this.kube, waiting), this.context.clock.now());
  }
}
