import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { Transport } from "../../shared/kube/transport.ts";
import { SECOND } from "../../shared/util/clock.ts";
import { type ComponentSpec, httpProbe } from "../runtime/component.ts";
import { runsControllerManager, type SandboxContext } from "../runtime/context.ts";
import { kubeconfigText } from "../runtime/credentials.ts";
import { writePrivate } from "../runtime/folder.ts";
import { LOOPBACK } from "../runtime/ports.ts";

const CONTROLLERS = [
  ...["csrapproving", "csrsigning", "csrcleaner", "tokencleaner"],
  ...["garbagecollector", "namespace", "podgc", "nodelifecycle", "taint-eviction-controller", "disruption"],
  ...["deployment", "replicaset", "statefulset", "daemonset", "job", "cronjob", "ttl-after-finished"],
  "horizontalpodautoscaling",
  ...["persistentvolume-binder", "attachdetach", "ephemeral-volume", "pvc-protection", "pv-protection"],
];

// Simulated kubelets renew their leases rarely, to save CPU, and mark their Node not ready when the VM is deleted.
const NODE_GRACE_PERIOD = "10m";

const REQUEST_RATE = { qps: 200, burst: 300 };

/** For pods that name no spread of their own. Kubernetes allows a zone skew of 5; AKS, since 1.33, of 1. */
const DEFAULT_SPREAD = [
  { topologyKey: "kubernetes.io/hostname", maxSkew: 3, whenUnsatisfiable: "ScheduleAnyway" },
  { topologyKey: "topology.kubernetes.io/zone", maxSkew: 1, whenUnsatisfiable: "ScheduleAnyway" },
];

type Flags = Record<string, string | number | boolean>;

function spec(context: SandboxContext, name: string, command: string, flags: Flags) {
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
  return { name, command, args, env: context.env, log: context.folder.log(name) };
}

const etcdUrl = ({ plan, ports }: SandboxContext) => `${plan.openEtcd ? "http" : "https"}://${LOOPBACK}:${ports.etcd}`;

export function etcd(context: SandboxContext): ComponentSpec {
  const url = etcdUrl(context);
  const peer = `https://${LOOPBACK}:${context.ports.etcdPeer}`;
  // Every user of the machine can reach a loopback port, so both ask for a client certificate.
  const tls = (prefix: string) => ({
    [`${prefix}cert-file`]: context.folder.credential("server.crt"),
    [`${prefix}key-file`]: context.folder.credential("server.key"),
    [`${prefix}trusted-ca-file`]: context.folder.credential("ca.crt"),
    [`${prefix}client-cert-auth`]: true,
  });
  const component = spec(context, "etcd", context.plan.binaries.etcd, {
    "data-dir": context.folder.etcd,
    "unsafe-no-fsync": true,
    ...(!context.plan.openEtcd && { ...tls(""), "enable-grpc-gateway": false }),
    ...tls("peer-"),
    "listen-client-urls": url,
    "advertise-client-urls": url,
    "listen-peer-urls": peer,
    "initial-advertise-peer-urls": peer,
    "initial-cluster": `default=${peer}`,
    // Even a single member waits for one election timeout before it serves, so these are short.
    "heartbeat-interval": 40,
    "election-timeout": 200,
  });
  // etcd 3.4 starts on Arm only when told that this is meant.
  const env = { ...component.env, ETCD_UNSUPPORTED_ARCH: "arm64" };
  return {
    ...component,
    env,
    url,
    probe: context.plan.openEtcd ? httpProbe(`${url}/health`) : healthProbe(context, url, "/health"),
  };
}

export function apiServer(context: SandboxContext): ComponentSpec {
  const { folder, ports, kube, plan } = context;
  const component = spec(context, "apiserver", plan.binaries["kube-apiserver"], {
    ...serving(context, ports.apiserver),
    "etcd-servers": etcdUrl(context),
    ...(!plan.openEtcd && {
      "etcd-cafile": folder.credential("ca.crt"),
      "etcd-certfile": folder.credential("admin.crt"),
      "etcd-keyfile": folder.credential("admin.key"),
    }),
    "advertise-address": LOOPBACK,
    "endpoint-reconciler-type": "none",
    "client-ca-file": folder.credential("ca.crt"),
    "authorization-mode": "Node,RBAC",
    "enable-bootstrap-token-auth": true,
    "enable-admission-plugins": "NodeRestriction,ExtendedResourceToleration",
    // TaintNodesByCondition taints new Nodes as not ready, and only the controller manager removes that taint.
    "disable-admission-plugins": runsControllerManager(plan)
      ? "ServiceAccount"
      : "ServiceAccount,TaintNodesByCondition",
    "service-account-issuer": kube.server,
    "service-account-jwks-uri": `${kube.server}/openid/v1/jwks`,
    "service-account-key-file": folder.credential("accounts.pub"),
    "service-account-signing-key-file": folder.credential("accounts.key"),
    "service-cluster-ip-range": "10.0.0.0/24",
    // Otherwise one open watch holds up a shutdown for a minute.
    "shutdown-watch-termination-grace-period": "1s",
  });
  return { ...component, url: kube.server, probe: () => kube.request({ path: "/readyz", timeoutMs: 5 * SECOND }) };
}

/** kube-controller-manager and kube-scheduler, as far as they are wanted and installed. */
export async function workloadControllers(context: SandboxContext): Promise<ComponentSpec[]> {
  const { plan, ports, folder } = context;
  if (!plan.workloads) return [];
  return [
    ...apiClient(context, "controller-manager", ports.controllerManager, {
      kubeconfig: folder.kubeconfig,
      "kube-api-qps": REQUEST_RATE.qps,
      "kube-api-burst": REQUEST_RATE.burst,
      controllers: CONTROLLERS.join(","),
      "cluster-signing-cert-file": folder.credential("ca.crt"),
      "cluster-signing-key-file": folder.credential("ca.key"),
      "horizontal-pod-autoscaler-sync-period": "1s",
      "node-monitor-period": "1s",
      "node-monitor-grace-period": NODE_GRACE_PERIOD,
      "node-startup-grace-period": NODE_GRACE_PERIOD,
      // It creates this folder, and the default one is outside the sandbox.
      "flex-volume-plugin-dir": folder.credential("volume-plugins"),
    }),
    ...apiClient(context, "scheduler", ports.scheduler, { config: await writeSchedulerConfig(context) }),
  ];
}

async function writeSchedulerConfig({ folder }: SandboxContext): Promise<string> {
  const file = folder.credential("scheduler.json");
  const spread = { name: "PodTopologySpread", args: { defaultingType: "List", defaultConstraints: DEFAULT_SPREAD } };
  const config = {
    apiVersion: "kubescheduler.config.k8s.io/v1",
    kind: "KubeSchedulerConfiguration",
    clientConnection: { kubeconfig: folder.kubeconfig, ...REQUEST_RATE },
    profiles: [{ schedulerName: "default-scheduler", pluginConfig: [spread] }],
  };
  await writePrivate(file, JSON.stringify(config));
  return file;
}

function apiClient(
  context: SandboxContext,
  name: "controller-manager" | "scheduler",
  port: number,
  flags: Flags,
): ComponentSpec[] {
  const command = context.plan.binaries[`kube-${name}`];
  if (!command) return [];
  const url = `https://${LOOPBACK}:${port}`;
  const component = spec(context, name, command, { ...serving(context, port), "leader-elect": false, ...flags });
  return [{ ...component, url, probe: healthProbe(context, url, "/healthz"), revives: true }];
}

function healthProbe({ credentials: { authority, admin } }: SandboxContext, server: string, path: string) {
  const config = new KubeConfig();
  config.loadFromString(kubeconfigText(server, authority.cert, admin));
  const transport = new Transport(config, { userAgent: "sandbox", timeoutMs: 5 * SECOND });
  return () => transport.request({ path });
}

const serving = ({ folder }: SandboxContext, port: number): Flags => ({
  "bind-address": LOOPBACK,
  "secure-port": port,
  "tls-cert-file": folder.credential("server.crt"),
  "tls-private-key-file": folder.credential("server.key"),
  profiling: false,
});
