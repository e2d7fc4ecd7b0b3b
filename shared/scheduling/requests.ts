import { findCondition } from "../api/conditions.ts";
import type { Pod, PodSpec } from "../api/objects.ts";
import { formatQuantity, MIB, parseQuantity } from "../api/quantity.ts";
import { sum } from "../util/collections.ts";
import { count } from "../util/words.ts";

/** By resource name, in cores, bytes or pieces. */
export type Amounts = Readonly<Record<string, number>>;

type Container = PodSpec["containers"][number];

/** Sums of cores are not exact in floating point. Kubernetes counts in thousandths, so this hides no shortfall. */
export const ROUNDING = 1e-6;

/** Kubernetes' old name for the volumes that a CSI driver can attach to one node. */
const ATTACHMENTS = "attachable-volumes-csi-";
export const attachmentsOf = (driver: string): string => ATTACHMENTS + driver;
export const isAttachments = (resource: string): boolean => resource.startsWith(ATTACHMENTS);

/** A node has none of a resource that it does not list, but attaches any number of volumes unless it states a limit. */
export const amountIn = (free: Amounts, resource: string): number =>
  free[resource] ?? (isAttachments(resource) ? Infinity : 0);

/** As for kube-scheduler, only what is asked for matters: a node may be overcommitted in another resource. */
export function holds(free: Amounts, wanted: Amounts): boolean {
  for (const resource in wanted) {
    const amount = wanted[resource] ?? 0;
    if (amount > ROUNDING && amount > amountIn(free, resource) + ROUNDING) return false;
  }
  return true;
}

export function addTo(total: Record<string, number>, amounts: Amounts, times = 1): Record<string, number> {
  for (const resource in amounts) total[resource] = (total[resource] ?? 0) + (amounts[resource] ?? 0) * times;
  return total;
}

export function subtractFrom(free: Record<string, number>, amounts: Amounts): Record<string, number> {
  for (const resource in amounts) free[resource] = amountIn(free, resource) - (amounts[resource] ?? 0);
  return free;
}

export function largestOf(...all: Amounts[]): Amounts {
  const largest: Record<string, number> = {};
  for (const [resource, amount] of all.flatMap((amounts) => Object.entries(amounts))) {
    largest[resource] = Math.max(largest[resource] ?? 0, amount);
  }
  return largest;
}

/** Kubernetes counts in 64 bits, yet admits a quantity such as 1e999. Sums of this much still stay finite. */
const LARGEST_AMOUNT = 2 ** 63;

const amountOf = (quantity: string | number): number =>
  Math.min(parseQuantity(quantity) ?? (Number(quantity) || 0), LARGEST_AMOUNT);

export const parseAmounts = (quantities: Record<string, string | number> = {}): Record<string, number> =>
  Object.fromEntries(Object.entries(quantities).map(([resource, quantity]) => [resource, amountOf(quantity)]));

export const isSidecar = (container: Container): boolean => container.restartPolicy === "Always";

/** The API server copies a limit to a missing request in a pod, but not in a template. */
const containerRequests = ({ resources }: Container): Amounts =>
  parseAmounts({ ...resources?.limits, ...resources?.requests });

const isPodLevel = (resource: string) => /^(cpu|memory|hugepages-.+)$/.test(resource);

function sumUp(spec: PodSpec, requestsOf: (container: Container) => Amounts): Amounts {
  const running: Record<string, number> = {};
  const starting: Amounts[] = [];
  for (const container of spec.initContainers ?? []) {
    if (isSidecar(container)) addTo(running, requestsOf(container));
    else starting.push(addTo({ ...running }, requestsOf(container)));
  }
  for (const container of spec.containers) addTo(running, requestsOf(container));

  const podLevel = (quantities?: Record<string, string>) =>
    Object.fromEntries(Object.entries(parseAmounts(quantities)).filter(([resource]) => isPodLevel(resource)));
  const total = {
    ...podLevel(spec.resources?.limits),
    ...largestOf(running, ...starting),
    ...podLevel(spec.resources?.requests),
  };
  addTo(total, { ...parseAmounts(spec.overhead), pods: 1 });
  return Object.fromEntries(
    Object.entries(total)
      .map(
        ([resource, amount]) =>
          [resource, resource === "cpu" ? Math.ceil(amount * 1000 - ROUNDING) / 1000 : Math.ceil(amount)] as const,
      )
      .filter(([, amount]) => amount > 0),
  );
}

const NO_SPEC: PodSpec = { containers: [] };

/** By the list of containers, which the replicas of a workload share. */
const known = new WeakMap<object, { spec: PodSpec; requests: Amounts }>();

/** What a new pod with this spec takes of a node, by Kubernetes' rule. It includes one of `pods`. */
export function specRequests(spec: PodSpec = NO_SPEC): Amounts {
  const last = known.get(spec.containers);
  const { initContainers, overhead, resources } = last?.spec ?? spec;
  if (last && initContainers === spec.initContainers && overhead === spec.overhead && resources === spec.resources) {
    return last.requests;
  }
  const requests = sumUp(spec, containerRequests);
  known.set(spec.containers, { spec, requests });
  return requests;
}

/** What the pod takes of the node that it is on. While it is being resized, that is the most of the old and the new. */
export function podRequests({ spec = NO_SPEC, status }: Pod): Amounts {
  if (!status?.containerStatuses && !status?.initContainerStatuses) return specRequests(spec);
  const isInfeasible = findCondition({ metadata: {}, status }, "PodResizePending")?.reason === "Infeasible";
  const statuses = [...(status.containerStatuses ?? []), ...(status.initContainerStatuses ?? [])];
  return sumUp(spec, (container) => {
    const actual = statuses.find(({ name }) => name === container.name);
    if (!actual) return containerRequests(container);
    const wanted = isInfeasible ? {} : containerRequests(container);
    return largestOf(wanted, parseAmounts(actual.resources?.requests), parseAmounts(actual.allocatedResources));
  });
}

/** Such as `1500m cpu`, `3584Mi memory` or `4 volumes of disk.csi.azure.com`. Bytes are rounded down to whole Mi. */
export function describeAmount(resource: string, amount: number): string {
  if (resource === "nodes") return count(amount, "node");
  if (isAttachments(resource)) return `${amount} volumes of ${resource.slice(ATTACHMENTS.length)}`;
  if (!/memory|storage|^hugepages-/.test(resource)) return `${formatQuantity(amount)} ${resource}`;
  return `${formatQuantity(amount < MIB ? amount : amount - (amount % MIB), "binary")} ${resource}`;
}

export const lackingResources = (wanted: Amounts, free: Amounts): [resource: string, amount: number][] =>
  Object.entries(wanted).filter(([resource, amount]) => !holds(free, { [resource]: amount }));

/** Such as `needs 2 cpu, with 1900m cpu free`. Undefined if it fits. */
export function describeShortfall(wanted: Amounts, free: Amounts): string | undefined {
  const lacking = lackingResources(wanted, free);
  if (lacking.length === 0) return undefined;
  const needed = lacking.map(([resource, amount]) => describeAmount(resource, amount));
  const left = lacking.map(([resource]) => describeAmount(resource, Math.max(amountIn(free, resource), 0)));
  return `needs ${needed.join(" and ")}, with ${left.join(" and ")} free`;
}

/** A device or another resource that Kubernetes itself does not define. */
export const isExtended = (resource: string) => resource.includes("/") && !resource.includes("kubernetes.io/");

/** AKS runs the admission plugin ExtendedResourceToleration: a pod tolerates the taint named after each device it asks for. */
export function withDeviceTolerations(spec: PodSpec): PodSpec {
  const added = Object.keys(specRequests(spec))
    .filter(isExtended)
    .map((key) => ({ key, operator: "Exists", effect: "NoSchedule" }));
  return added.length > 0 ? { ...spec, tolerations: [...(spec.tolerations ?? []), ...added] } : spec;
}

export const coresOf = (pods: readonly Pod[]): number => sum(pods, (pod) => podRequests(pod).cpu ?? 0);
