import { isCurrentlyTrue, isTrue } from "../../../shared/api/conditions.ts";
import { staleStamps } from "../../../shared/disruption/drift/warnings.ts";
import { ignoring, KubeError, UnreachableError } from "../../../shared/kube/errors.ts";
import { LONGEST_TIMER_MS, SECOND, timestamp } from "../../../shared/util/clock.ts";
import { Refusal } from "../../../shared/util/errors.ts";
import { stringifyJson } from "../../../shared/util/json.ts";
import { count, someOf } from "../../../shared/util/words.ts";
import type { Context } from "../../cli/context.ts";
import { classNameOfPool, type Fleet } from "../../cli/fleet.ts";
import { followFleet } from "../../cli/follow.ts";
import { type DriftView, printDrift } from "./print.ts";
import type { Surveyor } from "./survey.ts";

/** How long Karpenter is given to notice an edit, before "nothing has drifted" is believed. */
const SETTLING_MS = 15 * SECOND;

export interface Following {
  context: Context;
  surveyor: Surveyor;
  first: Fleet;
  poolNames: string[];
  view: DriftView;
  /** 0 for no limit. */
  timeoutMs: number;
}

/** Prints the report, and again whenever it changes. */
export async function watchDrift({ context, surveyor, first, poolNames, view, timeoutMs }: Following): Promise<void> {
  let printed: string | undefined;
  for await (const fleet of followFleet(context, first, poolNames, stopSignal(context, timeoutMs))) {
    const report = await surveyor.report(fleet).catch(ignoring(isPassing));
    if (!report) continue;
    const current = stringifyJson(report);
    if (current === printed) continue;
    if (view.output === "yaml") context.line("---");
    else if (!context.isStructured)
      context.line([printed ? "\n" : "", ["dim", `--- ${timestamp(context.clock.now())}`]]);
    await printDrift(context, report, view);
    printed = current;
  }
}

/** Returns once no chosen claim is drifted. Refuses, after listing those that are left, when time runs out. */
export async function waitForNoDrift({
  context,
  surveyor,
  first,
  poolNames,
  view,
  timeoutMs,
}: Following): Promise<void> {
  const stop = stopSignal(context, timeoutMs);
  const settledBy = context.clock.now() + SETTLING_MS;
  let last = first;
  let said: string | undefined;
  for await (const fleet of followFleet(context, first, poolNames, stop)) {
    last = fleet;
    const findings = await surveyor.findings(fleet).catch(ignoring(isPassing));
    if (!findings) continue;
    const left = findings.filter(({ drifted }) => drifted).length;
    if (left === 0 && (!isCatchingUp(fleet) || context.clock.now() > settledBy)) break;
    const status =
      left > 0 ? `Waiting: ${left} of ${findings.length} drifted` : "Waiting for Karpenter to notice an edit";
    if (status !== said) context.note(status);
    said = status;
  }

  const report = await surveyor.report(last);
  await printDrift(context, report, view);
  const left = report.claims.filter(({ drifted }) => drifted).map(({ name }) => name);
  if (left.length === 0) return;
  const ending = stop.reason?.name === "TimeoutError" ? "Timed out" : "Interrupted";
  throw new Refusal(`${ending} with ${count(left.length, "claim")} still drifted: ${someOf(left, 3)}`);
}

/** An API server may well restart during a long roll. The next look will do. */
const isPassing = (error: unknown) =>
  error instanceof UnreachableError || (error instanceof KubeError && error.code >= 429);

/** A pipeline starts to wait right after its edit, when the hashes and images may still be the old ones. */
const isCatchingUp = (fleet: Fleet): boolean =>
  [...fleet.pools.values()].some((pool) => {
    const nodeClass = fleet.classes.get(classNameOfPool(pool) ?? "");
    const hasOldImages = nodeClass && isTrue(nodeClass, "ImagesReady") && !isCurrentlyTrue(nodeClass, "ImagesReady");
    return hasOldImages || staleStamps(fleet, pool).length > 0;
  });

function stopSignal(context: Context, timeoutMs: number): AbortSignal {
  const stop = new AbortController();
  const interrupted = context.host.interrupted();
  interrupted.addEventListener("abort", () => stop.abort());
  const timeout = new DOMException("time is up", "TimeoutError");
  // Not AbortSignal.timeout inside AbortSignal.any: Node 20 may collect that as garbage before it fires.
  if (timeoutMs > 0) setTimeout(() => stop.abort(timeout), Math.min(Math.ceil(timeoutMs), LONGEST_TIMER_MS)).unref();
  return stop.signal;
}
