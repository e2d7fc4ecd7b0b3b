// Clusters and days of changes that are drawn from a seed, in the shape of data/traces.
import { uniformFloat64 } from "pure-rand/distribution/uniformFloat64";
import { xoroshiro128plus } from "pure-rand/generator/xoroshiro128plus";
import { pdb, workload } from "./scenario.ts";

const SHAPES = [
  ["250m", "512Mi"],
  ["250m", "1Gi"],
  ["500m", "1Gi"],
  ["500m", "2Gi"],
  ["1", "2Gi"],
  ["1", "4Gi"],
  ["1", "8Gi"],
  ["2", "4Gi"],
  ["1500m", "6Gi"],
];

export function dice(seed) {
  const generator = xoroshiro128plus(seed * 7919 + 1);
  const random = () => uniformFloat64(generator);
  for (let skipped = 0; skipped < 4; skipped++) random();
  return { random, pick: (list) => list[Math.floor(random() * list.length)] };
}

const DAEMON_SETS = [
  ["network", "100m", "250Mi"],
  ["logs", "150m", "400Mi"],
  ["disks", "30m", "60Mi"],
].map(([name, cpu, memory]) => {
  const { metadata, ...rest } = workload(name, 1, {
    kind: "DaemonSet",
    cpu,
    memory,
    tolerations: [{ operator: "Exists" }],
  });
  return { ...rest, metadata: { ...metadata, namespace: "kube-system" } };
});

/** A fifth ask to be on different nodes, a fifth are spread over zones, and half of those with several replicas have a PDB. */
export function services({ random, pick }, count, meanReplicas, shapes = SHAPES) {
  const all = Array.from({ length: count }, (_, at) => {
    const [name, [cpu, memory], lot] = [`service-${at}`, pick(shapes), random()];
    const replicas = Math.max(Math.round(2 * meanReplicas * random()), 1);
    const labelSelector = { matchLabels: { app: name } };
    const apart = [{ weight: 100, podAffinityTerm: { topologyKey: "kubernetes.io/hostname", labelSelector } }];
    const spread = [
      { maxSkew: 1, topologyKey: "topology.kubernetes.io/zone", whenUnsatisfiable: "DoNotSchedule", labelSelector },
    ];
    const rules =
      lot < 0.2
        ? { affinity: { podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: apart } } }
        : lot < 0.4
          ? { topologySpreadConstraints: spread }
          : {};
    const own = workload(name, lot < 0.2 ? Math.min(replicas + 1, 4) : replicas, {
      cpu,
      memory,
      terminationGracePeriodSeconds: 1,
      ...rules,
    });
    return [own, ...(own.spec.replicas > 1 && random() < 0.5 ? [pdb(name, { maxUnavailable: "25%" })] : [])];
  });
  return [...DAEMON_SETS, ...all.flat()];
}

/**
 * Services that are scaled every `everySeconds`. `load` gives their size, from 1, at each share of the time. With
 * `workers`, two groups of large pods come and go too.
 */
export function generatedTrace(
  seed,
  { seconds = 900, everySeconds = 30, count = 22, meanReplicas = 3, load = () => 1, workers = 0, wobble = 0.25 } = {},
) {
  const lots = dice(seed);
  const items = services(lots, count, meanReplicas);
  const deployments = items.filter(({ kind }) => kind === "Deployment");
  const groups =
    workers > 0
      ? [
          ["1", "8Gi"],
          ["4", "8Gi"],
        ].map(([cpu, memory], at) => workload(`worker-${at}`, 0, { cpu, memory, terminationGracePeriodSeconds: 1 }))
      : [];
  const running = new Set();
  const steps = Array.from({ length: Math.floor((0.8 * seconds) / everySeconds) }, (_, turn) => {
    const at = (turn + 1) * everySeconds;
    const sized = ({ metadata, spec }) => [
      metadata.name,
      Math.max(Math.round(spec.replicas * load(at / (0.8 * seconds)) * (1 + wobble * (2 * lots.random() - 1))), 1),
    ];
    const toggled = groups
      .filter(() => lots.random() < 0.2)
      .map(({ metadata: { name } }) => [
        name,
        running.delete(name) ? 0 : running.add(name) && Math.round(workers * (0.6 + 0.8 * lots.random())),
      ]);
    const scale = Object.fromEntries([...deployments.filter(() => lots.random() < 0.4).map(sized), ...toggled]);
    return { at, scale, restart: lots.random() < 0.17 ? lots.pick(deployments).metadata.name : undefined };
  });
  return { seconds, items: [...items, ...groups], steps };
}

/** For `load`: up to so many times the size and back, so many times. */
export const waves =
  (peak, times = 1) =>
  (share) =>
    1 + (peak - 1) * Math.sin(Math.PI * times * share) ** 2;

/** So many Deployments without rules, of about `pods` pods together. */
const plain = ({ random }, count, pods, shapeOf) => [
  ...DAEMON_SETS,
  ...Array.from({ length: count }, (_, at) => {
    const [cores, gib] = shapeOf(at);
    const requests = { cpu: `${Math.round(1000 * cores)}m`, memory: `${Math.round(1024 * cores * gib)}Mi` };
    return workload(`app-${at}`, Math.ceil((2 * random() * pods) / count), requests);
  }),
];

/** The kinds of workload in data/packing. A shape is cores, and GiB for each core. */
export const PACKING_KINDS = {
  small: (lots) => plain(lots, 8, 40, () => [lots.pick([0.1, 0.25, 0.5, 1, 2]), lots.pick([1, 2, 4])]),
  mixed: (lots) =>
    plain(lots, 10, 500, () => [lots.pick([0.1, 0.25, 0.25, 0.5, 0.5, 1, 2, 4]), lots.pick([1, 2, 4, 6])]),
  services: (lots) => services(lots, 60, 6),
  lopsided: (lots) => plain(lots, 3, 300, (at) => [lots.pick([0.5, 1, 2]), [1, 12, 4][at]]),
  large: (lots) => plain(lots, 10, 100, () => [4 + Math.round(56 * lots.random() ** 2) / 2, 1.5 + 3.5 * lots.random()]),
};
