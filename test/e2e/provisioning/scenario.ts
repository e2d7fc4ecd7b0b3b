// Seeded pools and workloads with every constraint that the scheduler models. Scenarios share a cluster and no node.
import { diceFor } from "../../soak/dice.ts";
import { requirement } from "../../support/objects.ts";
import {
  container,
  DISK_ZONE,
  diskSpec,
  existingDisk,
  HOST,
  namespace,
  ON_DEMAND,
  SIZE,
  selecting,
  storageClass,
  tenantPool,
  workload,
  ZONE,
} from "./objects.ts";

const ZONES = ["westus2-1", "westus2-2", "westus2-3"];
const CAPACITY_TYPE = "karpenter.sh/capacity-type";
const ARCH = "kubernetes.io/arch";
const SKU = "karpenter.azure.com/sku";
const REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution";
const OVERHEAD = { cpu: "250m", memory: "200Mi" };

/** What all scenarios refer to. */
export const COMMON_OBJECTS = [
  storageClass("zone-2", { allowedTopologies: [{ matchLabelExpressions: [{ key: DISK_ZONE, values: [ZONES[1]] }] }] }),
  storageClass("redundant", { parameters: { skuname: "Premium_ZRS" } }),
  {
    apiVersion: "node.k8s.io/v1",
    kind: "RuntimeClass",
    metadata: { name: "kata" },
    handler: "kata",
    overhead: { podFixed: OVERHEAD },
  },
];

const expression = (key, operator, ...values) => ({ key, operator, ...(values.length > 0 && { values }) });

function addAffinity({ spec }, kind, when, term) {
  spec.affinity ??= {};
  spec.affinity[kind] ??= {};
  spec.affinity[kind][when] =
    kind === "nodeAffinity" && when === REQUIRED ? term : [...(spec.affinity[kind][when] ?? []), term];
}

const nodeExpression = ({ pick }) =>
  pick([
    expression(ZONE, "In", pick(ZONES), pick(ZONES)),
    expression(ZONE, "NotIn", pick(ZONES), "0"),
    expression(DISK_ZONE, "In", pick(ZONES)),
    expression(`${SKU}-cpu`, "Gt", pick(["2", "4"])),
    expression(`${SKU}-cpu`, "Lt", pick(["5", "9"])),
    expression(`${SKU}-family`, pick(["In", "NotIn"]), pick(["D", "E", "F"])),
    expression(SIZE, "In", "Standard_D4s_v5", "Standard_E2s_v5"),
    expression(ARCH, "NotIn", "amd64"),
    expression("tier", pick(["Exists", "DoesNotExist"])),
    expression("tier", pick(["In", "NotIn"]), "gold"),
    expression("nowhere", pick(["Exists", "DoesNotExist"])),
  ]);

/**
 * Each adds one kind of constraint to a workload. With `dependsOnOrder`, how many of its pods can be bound depends on
 * where kube-scheduler happens to put those before them, so nobody can say beforehand.
 */
const CONSTRAINTS = {
  initContainers({ spec }, { pick }) {
    const sidecar = container({ cpu: "300m", memory: "300Mi" }, { name: "sidecar", restartPolicy: "Always" });
    const setup = container({ cpu: pick(["200m", "1700m", "3"]) }, { name: "setup" });
    spec.initContainers = pick([[sidecar], [setup], [sidecar, setup], [setup, sidecar]]);
  },
  limitsOnly({ spec }) {
    spec.containers.push({ name: "helper", image: "app", resources: { limits: { cpu: "400m", memory: "1Gi" } } });
  },
  podLevelResources({ spec }) {
    spec.resources = { requests: { cpu: "5", memory: "14Gi" } };
  },
  overhead({ spec }) {
    Object.assign(spec, { runtimeClassName: "kata", overhead: OVERHEAD });
  },
  gpu({ spec }) {
    spec.containers[0].resources.limits = { "nvidia.com/gpu": 1 };
  },
  tooLarge({ spec }, { pick }) {
    spec.containers[0].resources.requests["ephemeral-storage"] = pick(["50Gi", "4Ti"]);
  },
  nodeSelector({ spec }, { pick }) {
    const choices = [{ [ZONE]: pick(ZONES) }, { [ARCH]: "arm64" }, { [CAPACITY_TYPE]: pick(["spot", "on-demand"]) }];
    spec.nodeSelector = pick([...choices, { tier: pick(["gold", "silver", "tin"]) }, { "kubernetes.io/os": "linux" }]);
  },
  nodeAffinity(draft, dice) {
    const term = () => ({ matchExpressions: Array.from({ length: dice.between(1, 2) }, () => nodeExpression(dice)) });
    addAffinity(draft, "nodeAffinity", REQUIRED, {
      nodeSelectorTerms: Array.from({ length: dice.between(1, 2) }, term),
    });
  },
  preferences(draft, dice) {
    addAffinity(draft, "nodeAffinity", PREFERRED, {
      weight: 50,
      preference: { matchExpressions: [nodeExpression(dice)] },
    });
    const podAffinityTerm = { topologyKey: HOST, ...selecting(draft.app) };
    addAffinity(draft, "podAntiAffinity", PREFERRED, { weight: 10, podAffinityTerm });
  },
  toleration({ spec }, { pick }) {
    const exact = { key: "dedicated", value: pick(["batch", "other"]), effect: pick(["NoSchedule", "NoExecute"]) };
    spec.tolerations.push(pick([{ key: "dedicated", operator: "Exists" }, exact]));
  },
  hostPort({ spec }, { pick }) {
    const port = pick([8080, 9100]);
    const address = pick([{}, { hostIP: "10.0.0.1" }, { protocol: "UDP" }]);
    spec.containers[0].ports = [{ containerPort: port, hostPort: port, ...address }];
  },
  spread(draft, { pick, between }) {
    draft.spec.topologySpreadConstraints = pick([[ZONE], [ZONE], [HOST], [ZONE, HOST], [CAPACITY_TYPE]]).map(
      (topologyKey) => ({
        topologyKey,
        maxSkew: between(1, 2),
        whenUnsatisfiable: "DoNotSchedule",
        ...selecting(draft.app),
        ...pick([
          {},
          { minDomains: between(2, 4) },
          { nodeTaintsPolicy: "Honor" },
          { nodeAffinityPolicy: "Ignore", nodeTaintsPolicy: "Honor" },
          { matchLabelKeys: ["pod-template-hash"] },
          { whenUnsatisfiable: "ScheduleAnyway" },
        ]),
      }),
    );
    // A node that is bought for another workload may open a domain that this one counts, and cannot use.
    draft.dependsOnOrder ||= draft.constraints.length > 1 || draft.isPoolTainted;
  },
  selfAffinity(draft, { pick }) {
    const topologyKey = pick([ZONE, HOST]);
    addAffinity(draft, "podAffinity", REQUIRED, { topologyKey, ...selecting(draft.app) });
    draft.dependsOnOrder ||= topologyKey === HOST || draft.constraints.length > 1;
  },
  selfAntiAffinity(draft, { pick }) {
    addAffinity(draft, "podAntiAffinity", REQUIRED, { topologyKey: pick([ZONE, HOST]), ...selecting(draft.app) });
  },
  affinity(draft, { pick }) {
    const scope = pick([{}, { namespaces: [draft.tenant] }]);
    addAffinity(draft, "podAffinity", REQUIRED, {
      topologyKey: pick([ZONE, HOST]),
      ...selecting(pick(draft.others).app),
      ...scope,
    });
    draft.dependsOnOrder = true;
  },
  antiAffinity(draft, { pick }) {
    const [other, topologyKey] = [pick(draft.others), pick([ZONE, HOST, HOST])];
    const scope = pick([{}, { namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": draft.tenant } } }]);
    addAffinity(draft, "podAntiAffinity", REQUIRED, { topologyKey, ...selecting(other.app), ...scope });
    if (topologyKey === ZONE) for (const each of [draft, other]) each.dependsOnOrder = true;
  },
  newDisks(draft, { pick, between }) {
    const spec = diskSpec(pick(["default", "zone-2", "redundant"]));
    const volumeClaimTemplates = Array.from({ length: between(1, 3) }, (_, at) => ({
      metadata: { name: `disk${at}` },
      spec,
    }));
    Object.assign(draft, { kind: "StatefulSet", more: { volumeClaimTemplates } });
  },
  ephemeralDisk({ spec }) {
    spec.volumes.push({ name: "scratch", ephemeral: { volumeClaimTemplate: { spec: diskSpec() } } });
  },
  existingDisk(draft, { pick }) {
    const { objects, volumes } = existingDisk(draft.tenant, `${draft.app}-data`, pick([...ZONES, ""]));
    draft.spec.volumes.push(...volumes);
    Object.assign(draft, { replicas: 1, objects });
  },
};

function drawPools(tenant, { pick }) {
  const own = { key: "tenant", value: tenant, effect: "NoSchedule" };
  const requirements = () => [
    pick([ON_DEMAND, ON_DEMAND, requirement(CAPACITY_TYPE, "on-demand", "spot")]),
    ...pick([[], [requirement(ZONE, ...ZONES)], [requirement(ZONE, ...ZONES.slice(1))]]),
    ...pick([
      [],
      [],
      [expression(`${SKU}-cpu`, "Lt", "9")],
      [{ ...requirement(`${SKU}-family`, "D", "E", "F", "N"), minValues: 2 }],
    ]),
  ];
  const first = tenantPool(tenant, {
    taints: [own],
    requirements: requirements(),
    limits: pick([...Array(7), { cpu: 16 }]),
  });
  const dedicated = { key: "dedicated", value: "batch", effect: pick(["NoSchedule", "NoExecute", "PreferNoSchedule"]) };
  const second = tenantPool(`${tenant}-b`, {
    tenant,
    weight: pick([undefined, 10]),
    taints: pick([[own], [own, dedicated]]),
    requirements: [...requirements(), requirement("tier", "gold", "silver")],
  });
  return pick([[first], [first, second]]);
}

function drawDaemonSets(tenant, tolerations, { pick, between }) {
  return Array.from({ length: between(0, 2) }, (_, at) => {
    const resources = { [pick(["requests", "limits"])]: { cpu: pick(["100m", "400m"]), memory: "300Mi" } };
    const ports = at === 0 ? pick([[], [], [{ containerPort: 9100, hostPort: 9100 }]]) : [];
    return workload("DaemonSet", tenant, `daemon${at}`, {
      containers: [{ name: "app", image: "app", resources, ports }],
      nodeSelector: pick([
        {},
        { [ZONE]: pick(ZONES) },
        { [ARCH]: "amd64" },
        { "kubernetes.azure.com/ebpf-dataplane": "cilium" },
      ]),
      tolerations: pick([tolerations, [{ operator: "Exists" }]]),
      priorityClassName: "system-node-critical",
    });
  });
}

export function drawScenario(seed: number) {
  const dice = diceFor(seed, "scenario");
  const { pick, between } = dice;
  const tenant = `seed-${seed}`;
  const tolerations = [{ key: "tenant", value: tenant }];
  const pools = drawPools(tenant, dice);
  const daemonSets = drawDaemonSets(tenant, tolerations, dice);

  const names = dice.deal(Object.keys(CONSTRAINTS));
  const drafts = Array.from({ length: between(3, 4) }, (_, at) => {
    const requests = { cpu: pick(["100m", "500m", "900m", "1500m"]), memory: pick(["128Mi", "1Gi", "3Gi", "6Gi"]) };
    return {
      ...{ tenant, app: `app${at}`, kind: "Deployment", replicas: between(1, 5), objects: [], more: {} },
      spec: { containers: [container(requests)], tolerations: [...tolerations], volumes: [] },
      constraints: [
        ...new Set(
          Array.from({ length: between(1, 3) }, () => pick([names.next().value, pick(["spread", names.next().value])])),
        ),
      ],
      isPoolTainted: pools.some(({ spec }) => spec.template.spec.taints.length > 1),
      dependsOnOrder: pools.some(({ spec }) => spec.limits),
    };
  });
  for (const draft of drafts) {
    draft.others = drafts.filter((other) => other !== draft);
    for (const name of draft.constraints) CONSTRAINTS[name](draft, dice);
  }

  return {
    tenant,
    workloads: drafts.map(({ app, replicas, constraints, dependsOnOrder }) => ({
      app,
      replicas,
      constraints,
      dependsOnOrder,
    })),
    /** What must be there before the pods are. */
    setting: [namespace(tenant), ...pools, ...daemonSets, ...drafts.flatMap(({ objects }) => objects)],
    manifests: drafts.map(({ kind, app, spec, replicas, more }) =>
      workload(kind, tenant, app, spec, { replicas, ...more }),
    ),
  };
}
