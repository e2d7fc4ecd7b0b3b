import { parseQuantity } from "../../shared/api/quantity.ts";
import { BootFailure } from "./script.ts";

type Check = (value: string) => boolean;

const anything: Check = () => true;
const boolean: Check = (value) => /^(true|false)$/.test(value);
const duration: Check = (value) => /^(0|(\d+(\.\d+)?(ns|us|ms|s|m|h))+)$/.test(value);
const quantity: Check = (value) => parseQuantity(value) !== undefined;
const oneOf =
  (...allowed: string[]): Check =>
  (value) =>
    allowed.includes(value);
const listOf =
  (item: Check): Check =>
  (value) =>
    value === "" || value.split(",").every(item);
const integer =
  (least: number, most = 2 ** 63): Check =>
  (value) =>
    /^-?\d+$/.test(value) && Number(value) >= least && Number(value) <= most;
const amounts = (separator: string, amount: Check) =>
  listOf((item) => item.split(separator).length === 2 && amount(item.split(separator)[1] ?? ""));

/** The flags that AKS nodes are given, and what a kubelet takes for each. */
const FLAGS = new Map<string, Check>(
  Object.entries({
    address: anything,
    "allowed-unsafe-sysctls": listOf((name) => /^(kernel[./](shm|msg|sem)|fs[./]mqueue[./]|net[./])/.test(name)),
    "anonymous-auth": boolean,
    "authentication-token-webhook": boolean,
    "authorization-mode": oneOf("AlwaysAllow", "Webhook"),
    "azure-container-registry-config": anything,
    "cgroups-per-qos": boolean,
    "client-ca-file": anything,
    "cloud-config": anything,
    "cloud-provider": oneOf("", "external"),
    "cluster-dns": anything,
    "cluster-domain": anything,
    "container-log-max-files": integer(2),
    "container-log-max-size": quantity,
    "cpu-cfs-quota": boolean,
    "cpu-cfs-quota-period": duration,
    "cpu-manager-policy": oneOf("none", "static"),
    "enforce-node-allocatable": listOf(oneOf("none", "pods", "kube-reserved", "system-reserved")),
    "event-qps": integer(0),
    "eviction-hard": amounts("<", (amount) => quantity(amount.replace(/%$/, ""))),
    "fail-swap-on": boolean,
    "feature-gates": amounts("=", boolean),
    "image-credential-provider-bin-dir": anything,
    "image-credential-provider-config": anything,
    "image-gc-high-threshold": integer(0, 100),
    "image-gc-low-threshold": integer(0, 100),
    "keep-terminated-pod-volumes": boolean,
    "kube-reserved": amounts("=", quantity),
    kubeconfig: anything,
    "max-pods": integer(0),
    "node-status-update-frequency": duration,
    "pod-infra-container-image": anything,
    "pod-manifest-path": anything,
    "pod-max-pids": integer(-(2 ** 63)),
    "protect-kernel-defaults": boolean,
    "read-only-port": integer(0, 65_535),
    "register-with-taints": anything,
    "resolv-conf": anything,
    "rotate-certificates": boolean,
    "streaming-connection-idle-timeout": duration,
    "system-reserved": amounts("=", quantity),
    "tls-cert-file": anything,
    "tls-cipher-suites": anything,
    "tls-private-key-file": anything,
    "topology-manager-policy": oneOf("none", "best-effort", "restricted", "single-numa-node"),
  }),
);

/** The first minor version that no longer starts with the flag. */
const REMOVED_IN = new Map([
  ["azure-container-registry-config", 30],
  ["keep-terminated-pod-volumes", 31],
  ["cloud-config", 34],
  ["pod-infra-container-image", 35],
]);

/** Splits the flags as systemd does, and refuses what the kubelet of Kubernetes 1.`minor` would. */
export function parseKubeletFlags(text: string, minor: number): Map<string, string> {
  const flags = new Map<string, string>();
  for (const argument of text.split(/\s+/).filter(Boolean)) {
    const [, name = "", value = "true"] = /^--([^=]+)(?:=(.*))?$/.exec(argument) ?? [];
    const check = minor >= (REMOVED_IN.get(name) ?? Number.POSITIVE_INFINITY) ? undefined : FLAGS.get(name);
    if (!check) throw new BootFailure(`kubelet 1.${minor} does not know ${argument}`);
    if (!check(value)) throw new BootFailure(`the kubelet refuses ${argument}`);
    flags.set(name, value);
  }
  if (Number(flags.get("image-gc-low-threshold") ?? 80) >= Number(flags.get("image-gc-high-threshold") ?? 85)) {
    throw new BootFailure("the kubelet refuses an --image-gc-low-threshold that is not below the high one");
  }
  return flags;
}
