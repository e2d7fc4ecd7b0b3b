export const CLASS_GROUP = "karpenter.azure.com";
export const CLASS_KIND = "AKSNodeClass";

/** A key of our own. Every other name here is upstream's or Kubernetes'. */
export const ours = <Name extends string>(name: Name) => `aks-karpenter.io/${name}` as const;

export const Label = {
  nodePool: "karpenter.sh/nodepool",
  nodeClass: "karpenter.azure.com/aksnodeclass",
  capacityType: "karpenter.sh/capacity-type",
  registered: "karpenter.sh/registered",
  initialized: "karpenter.sh/initialized",
  doNotSyncTaints: "karpenter.sh/do-not-sync-taints",
  hostname: "kubernetes.io/hostname",
  arch: "kubernetes.io/arch",
  os: "kubernetes.io/os",
  instanceType: "node.kubernetes.io/instance-type",
  region: "topology.kubernetes.io/region",
  zone: "topology.kubernetes.io/zone",
  hyperVGeneration: "karpenter.azure.com/sku-hyperv-generation",
  placementScope: "karpenter.azure.com/placement-scope",
  ultraSsd: "karpenter.azure.com/sku-storage-ultra-ssd",
  priority: "kubernetes.azure.com/priority",
  scaleSetPriority: "kubernetes.azure.com/scalesetpriority",
  mode: "kubernetes.azure.com/mode",
  kubeletIdentity: "kubernetes.azure.com/kubelet-identity-client-id",
} as const;

export const Annotation = {
  classHash: "karpenter.azure.com/aksnodeclass-hash",
  classHashVersion: "karpenter.azure.com/aksnodeclass-hash-version",
  poolHash: "karpenter.sh/nodepool-hash",
  poolHashVersion: "karpenter.sh/nodepool-hash-version",
  inPlaceUpdateHash: "karpenter.azure.com/in-place-update-hash",
  aksMachine: "karpenter.azure.com/aks-machine-resource-id",
  doNotDisrupt: "karpenter.sh/do-not-disrupt",
  minValuesRelaxed: "karpenter.sh/nodeclaim-min-values-relaxed",
  /** The cluster autoscaler's. Workloads that come from agent pools often carry it. */
  safeToEvict: "cluster-autoscaler.kubernetes.io/safe-to-evict",
  terminationDeadline: "karpenter.sh/nodeclaim-termination-timestamp",
  /** On a PersistentVolumeClaim: the node that kube-scheduler has chosen, while the volume is being made there. */
  selectedNode: "volume.kubernetes.io/selected-node",
  lastApplied: "kubectl.kubernetes.io/last-applied-configuration",
  classSpec: ours("nodeclass-spec"),
  /** On a class: the fields that we do not know, at values that were shown not to count in its hash. */
  unhashedFields: ours("unhashed-fields"),
  /** Where a pool would like its claim, to spread its nodes. Launch goes elsewhere when there is no room. */
  preferredZone: ours("preferred-zone"),
  /** On a replacement: the claims that it is to replace, with commas between. */
  replaces: ours("replaces"),
  /** On a replacement: a digest of what the pool was rolling to when it was made. */
  rollTarget: ours("roll-target"),

  /** On a claim: why AKS says that its machine must be made again. */
  reportedDrift: ours("reported-drift"),
  /** On a claim whose Node is not Ready: since when. */
  notReadySince: ours("not-ready-since"),
  /** On a deleted claim whose node is unhealthy: when its drain must end, unless the node recovers. */
  repairDeadline: ours("repair-deadline"),
  /** On a pool: `old-first` deletes a node before its replacement is launched. */
  rollOrder: ours("roll-order"),

  /** On a Deployment, its pod template or a pool: `true` starts a single replica's successor before it leaves. */
  surge: ours("surge-before-evict"),
  /** On the pod template of a ReplicaSet that its Deployment is to roll away from. */
  surgeStarted: ours("surge-started"),
  /** On a CapacityBuffer: when it keeps room. */
  schedule: ours("schedule"),
  duration: ours("duration"),
  timeZone: ours("time-zone"),
} as const;

/** The conditions of a Node that bear on its removal. */
export const NodeCondition = {
  ready: "Ready",
  healthy: "kubernetes.azure.com/NodeHealthy",
  preemption: "PreemptionScheduled",
  vmEvent: "VMEventScheduled",
} as const;

export const Finalizer = {
  /** On a claim and on its Node. */
  termination: "karpenter.sh/termination",
  nodeClass: "karpenter.azure.com/termination",
} as const;

/** kube-controller-manager takes this off a Node that it sees Ready. */
export const NOT_READY_TAINT = { key: "node.kubernetes.io/not-ready", effect: "NoSchedule" } as const;
export const UNREGISTERED_TAINT = { key: "karpenter.sh/unregistered", effect: "NoExecute" } as const;
/** On a node that a later step of a consolidation is to remove. */
export const CONSOLIDATION_TAINT = { key: ours("consolidation-candidate"), effect: "PreferNoSchedule" } as const;
/** On the newer nodes of a busy NodePool, and both on the newest. kube-scheduler avoids a Node more for each taint. */
export const FILL_TAINTS = ["fill-later", "fill-last"].map(
  (name) => ({ key: ours(name), effect: "PreferNoSchedule" }) as const,
);
/** On a node that a roll is yet to replace. */
export const ROLL_TAINT = { key: ours("roll-candidate"), effect: "PreferNoSchedule" } as const;
export const DISRUPTED_TAINT = { key: "karpenter.sh/disrupted", effect: "NoSchedule" } as const;

/** On a new Node that we have cordoned until its DaemonSets' pods are bound: `true`, or when that wait ends. */
export const AWAITING_DAEMON_SETS = ours("awaiting-daemonsets");

/** The name of the AKSNodeClass that a claim or pool refers to; undefined when the class is another provider's. */
export const classNameOf = (ref: { group?: string; kind?: string; name?: string } | undefined): string | undefined =>
  ref?.group === CLASS_GROUP && ref.kind === CLASS_KIND ? ref.name : undefined;

/** The API server's name for our writes, by which the webhook tells them from an apply tool's. */
export const FIELD_MANAGER = "aks-karpenter";
