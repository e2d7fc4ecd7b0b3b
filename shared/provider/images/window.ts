import * as z from "zod";
import type { KubeClient } from "../../kube/client.ts";
import { timestamp } from "../../util/clock.ts";
import { messageOf } from "../../util/errors.ts";

export const WINDOW_CONFIG_MAP = "upcoming-maintenance-window";
const START = "aksManagedNodeOSUpgradeSchedule-start";
const END = "aksManagedNodeOSUpgradeSchedule-end";

/** When classes may move to newer images. An open window without times is one that was never configured. */
export type MaintenanceWindow =
  | { state: "open"; start?: number; end?: number }
  | { state: "closed"; start: number; end: number }
  | { state: "unknown"; problem: string };

const rfc3339 = z.iso.datetime({ offset: true }).transform(Date.parse);

export function windowAt(data: Record<string, string | undefined> | undefined, now: number): MaintenanceWindow {
  if (!data?.[START] && !data?.[END]) return { state: "open" };
  const [start, end] = [START, END].map((key) => rfc3339.safeParse(data[key]).data);
  if (start !== undefined && end !== undefined)
    return { state: start < now && now < end ? "open" : "closed", start, end };
  const key = start === undefined ? START : END;
  return { state: "unknown", problem: `${key} of ConfigMap ${WINDOW_CONFIG_MAP} must be an RFC 3339 time` };
}

export async function readWindow(
  kube: KubeClient,
  namespace: string,
  now: number,
  signal?: AbortSignal,
): Promise<MaintenanceWindow> {
  try {
    return windowAt((await kube.configMaps.in(namespace).get(WINDOW_CONFIG_MAP, { signal }))?.data, now);
  } catch (error) {
    return { state: "unknown", problem: `cannot read ConfigMap ${WINDOW_CONFIG_MAP}: ${messageOf(error)}` };
  }
}

export function describeWindow(window: MaintenanceWindow, now: number): string {
  if (window.state === "unknown") return `unknown (${window.problem})`;
  if (window.state === "open") return window.end ? `open until ${timestamp(window.end)}` : "always open";
  return window.start >= now ? `closed until ${timestamp(window.start)}` : `closed since ${timestamp(window.end)}`;
}
