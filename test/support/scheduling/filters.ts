// kube-scheduler's filters, written the plain and slow way. It shares no code with the scheduler that it checks.
// A cluster is { nodes, pods, namespaces, volumeClaims, volumes, storageClasses, csiNodes }, and its pods are bound.

import { parseQuantity } from "../../../shared/api/quantity.ts";

const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const named = (list, name) => list.find(({ metadata }) => metadata.name === name);
const labelsOf = ({ metadata }) => metadata.labels ?? {};
const parsed = new Map();
const thousandths = (quantity = 0) =>
  parsed.get(quantity) ?? parsed.set(quantity, Math.round(parseQuantity(quantity) * 1000)).get(quantity);

function matchesExpression({ key, operator, values }, labels) {
  const value = labels[key];
  const results = {
    In: () => values.includes(value),
    NotIn: () => !values.includes(value),
    Exists: () => value !== undefined,
    DoesNotExist: () => value === undefined,
    Gt: () => Number(value) > Number(values[0]),
    Lt: () => Number(value) < Number(values[0]),
  };
  return results[operator]();
}

const matchesSelector = (selector, labels) =>
  selector !== undefined &&
  Object.entries(selector.matchLabels ?? {}).every(([key, value]) => labels[key] === value) &&
  (selector.matchExpressions ?? []).every((each) => matchesExpression(each, labels));

const matchesNode = (selector, node) =>
  !selector ||
  selector.nodeSelectorTerms.some(
    ({ matchExpressions = [], matchFields = [] }) =>
      matchExpressions.length + matchFields.length > 0 &&
      matchesSelector({ matchExpressions }, labelsOf(node)) &&
      matchesSelector({ matchExpressions: matchFields }, { "metadata.name": node.metadata.name }),
  );

export const nodeAffinity = ({ spec }, node) =>
  matchesSelector({ matchLabels: spec.nodeSelector }, labelsOf(node)) &&
  matchesNode(spec.affinity?.nodeAffinity?.[REQUIRED], node);

export function taintToleration({ spec }, node) {
  const cordon = node.spec.unschedulable ? [{ key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" }] : [];
  return [...(node.spec.taints ?? []), ...cordon].every(
    (taint) =>
      taint.effect === "PreferNoSchedule" ||
      (spec.tolerations ?? []).some(
        ({ key = taint.key, effect = taint.effect, operator, value }) =>
          key === taint.key &&
          effect === taint.effect &&
          (operator === "Exists" || (value ?? "") === (taint.value ?? "")),
      ),
  );
}

const sidecarsOf = (containers = []) => containers.filter(({ restartPolicy }) => restartPolicy === "Always");

function requestOf({ spec }, resource) {
  if (resource === "pods") return 1000;
  const of = ({ resources }) => thousandths(resources?.requests?.[resource] ?? resources?.limits?.[resource]);
  const inits = spec.initContainers ?? [];
  const running = sum([...spec.containers, ...sidecarsOf(inits)].map(of));
  const starting = inits.map((init, at) => of(init) + sum(sidecarsOf(inits.slice(0, at)).map(of)));
  const podLevel = spec.resources?.requests?.[resource];
  return (podLevel ? thousandths(podLevel) : Math.max(running, ...starting)) + thousandths(spec.overhead?.[resource]);
}

const podsOn = (cluster, node) => cluster.pods.filter(({ spec }) => spec.nodeName === node.metadata.name);

function nodeResourcesFit(pod, node, cluster) {
  const asked = pod.spec.containers.flatMap(({ resources }) =>
    Object.keys({ ...resources?.limits, ...resources?.requests }),
  );
  return [...new Set(["cpu", "memory", "pods", ...asked])].every(
    (resource) =>
      requestOf(pod, resource) === 0 ||
      sum([pod, ...podsOn(cluster, node)].map((each) => requestOf(each, resource))) <=
        thousandths(node.status.allocatable[resource]),
  );
}

function nodePorts(pod, node, cluster) {
  const portsOf = ({ spec }) =>
    [...spec.containers, ...sidecarsOf(spec.initContainers)]
      .flatMap(({ ports = [] }) => ports)
      .filter(({ hostPort }) => hostPort);
  const clash = (a, b) =>
    a.hostPort === b.hostPort &&
    (a.protocol ?? "TCP") === (b.protocol ?? "TCP") &&
    (!a.hostIP || !b.hostIP || a.hostIP === b.hostIP);
  return !portsOf(pod).some((a) =>
    podsOn(cluster, node)
      .flatMap(portsOf)
      .some((b) => clash(a, b)),
  );
}

const volumeClaimsOf = ({ spec }, cluster) =>
  (spec.volumes ?? []).map(({ persistentVolumeClaim }) => named(cluster.volumeClaims, persistentVolumeClaim.claimName));

const volumeBinding = (pod, node, cluster) =>
  volumeClaimsOf(pod, cluster).every((claim) => {
    if (!claim) return false;
    if (claim.spec.volumeName)
      return matchesNode(named(cluster.volumes, claim.spec.volumeName).spec.nodeAffinity?.required, node);
    const { volumeBindingMode, allowedTopologies } = named(cluster.storageClasses, claim.spec.storageClassName);
    const isAllowed = ({ matchLabelExpressions }) =>
      matchLabelExpressions.every(({ key, values }) => values.includes(labelsOf(node)[key]));
    return volumeBindingMode === "WaitForFirstConsumer" && (allowedTopologies?.some(isAllowed) ?? true);
  });

function nodeVolumeLimits(pod, node, cluster) {
  if (!pod.spec.volumes) return true;
  const driverOf = ({ spec }) =>
    spec.volumeName
      ? named(cluster.volumes, spec.volumeName).spec.csi?.driver
      : named(cluster.storageClasses, spec.storageClassName).provisioner;
  const attached = [
    ...new Set([pod, ...podsOn(cluster, node)].flatMap((each) => volumeClaimsOf(each, cluster))),
  ].filter(Boolean);
  return (named(cluster.csiNodes, node.metadata.name)?.spec.drivers ?? []).every(
    ({ name, allocatable }) =>
      !volumeClaimsOf(pod, cluster).some((claim) => claim && driverOf(claim) === name) ||
      attached.filter((claim) => driverOf(claim) === name).length <= allocatable.count,
  );
}

const sharesLabels = (keys = [], a, b) =>
  keys.every((key) => !(key in labelsOf(a)) || labelsOf(a)[key] === labelsOf(b)[key]);

function podTopologySpread(pod, node, cluster) {
  const hard = (pod.spec.topologySpreadConstraints ?? []).filter((each) => each.whenUnsatisfiable === "DoNotSchedule");
  const hasKeys = (each) => hard.every(({ topologyKey }) => topologyKey in labelsOf(each));
  if (!hasKeys(node)) return false;
  return hard.every(({ topologyKey, labelSelector, matchLabelKeys, maxSkew, minDomains = 1, ...policies }) => {
    const isSelected = (other) =>
      other.metadata.namespace === pod.metadata.namespace &&
      matchesSelector(labelSelector, labelsOf(other)) &&
      sharesLabels(matchLabelKeys, pod, other);
    const counts = new Map();
    for (const each of cluster.nodes.filter(hasKeys)) {
      if (policies.nodeAffinityPolicy !== "Ignore" && !nodeAffinity(pod, each)) continue;
      if (policies.nodeTaintsPolicy === "Honor" && !taintToleration(pod, each)) continue;
      const here = podsOn(cluster, each).filter(
        (other) => isSelected(other) && !other.metadata.deletionTimestamp,
      ).length;
      counts.set(labelsOf(each)[topologyKey], (counts.get(labelsOf(each)[topologyKey]) ?? 0) + here);
    }
    const lowest = counts.size < minDomains ? 0 : Math.min(...counts.values());
    return counts.get(labelsOf(node)[topologyKey]) + Number(isSelected(pod)) - lowest <= maxSkew;
  });
}

function termSelects({ labelSelector, namespaces, namespaceSelector, matchLabelKeys }, owner, other, cluster) {
  const { namespace } = other.metadata;
  const isInScope =
    namespaces || namespaceSelector
      ? namespaces?.includes(namespace) ||
        matchesSelector(namespaceSelector, named(cluster.namespaces, namespace)?.metadata.labels ?? {})
      : namespace === owner.metadata.namespace;
  return isInScope && matchesSelector(labelSelector, labelsOf(other)) && sharesLabels(matchLabelKeys, owner, other);
}

function interPodAffinity(pod, node, cluster) {
  const termsOf = ({ spec }, kind) => spec.affinity?.[kind]?.[REQUIRED] ?? [];
  const domainOf = (other, { topologyKey }) => labelsOf(named(cluster.nodes, other.spec.nodeName))[topologyKey];
  const isBeside = (other, term) =>
    term.topologyKey in labelsOf(node) && domainOf(other, term) === labelsOf(node)[term.topologyKey];
  const repels = (owner, target, other) =>
    termsOf(owner, "podAntiAffinity").some(
      (term) => termSelects(term, owner, target, cluster) && isBeside(other, term),
    );
  if (cluster.pods.some((other) => repels(pod, other, other) || repels(other, pod, other))) return false;

  const terms = termsOf(pod, "podAffinity");
  const matchesAll = (other) => terms.every((term) => termSelects(term, pod, other, cluster));
  const company = cluster.pods.filter(
    (other) => terms.some((term) => domainOf(other, term) !== undefined) && matchesAll(other),
  );
  if (!terms.every(({ topologyKey }) => topologyKey in labelsOf(node))) return false;
  return (
    terms.every((term) => company.some((other) => isBeside(other, term))) || (company.length === 0 && matchesAll(pod))
  );
}

const FILTERS = {
  nodeAffinity,
  taintToleration,
  volumeBinding,
  nodePorts,
  nodeResourcesFit,
  nodeVolumeLimits,
  podTopologySpread,
  interPodAffinity,
};

/** The name of the first filter that refuses the pod on the node. */
export const refusingFilter = (pod, node, cluster) =>
  Object.keys(FILTERS).find((name) => !FILTERS[name](pod, node, cluster));
