import { parseDurationMs } from "../../api/duration.ts";
import { Label } from "../../api/names.ts";
import type { NodeClassSpec } from "../../api/nodeclass.ts";
import { parseQuantity } from "../../api/quantity.ts";
import { UserError } from "../../util/errors.ts";
import { MIB } from "../../util/units.ts";
import { wantsFips } from "../images/definitions.ts";
import { hasLocalDns } from "../instance-types/needs.ts";
import type { NewNode } from "./bootstrapper.ts";
import { checkedSubnet, checkedVersion } from "./checks.ts";
import { checkedKubelet } from "./kubelet-config.ts";
import { nodeLabels } from "./node-labels.ts";
import { nodeTaints } from "./taints.ts";

// The service's enumerations.
const LINUX = 2;
const OS_SKU = { ubuntu: 1, azureLinux: 7 };
const POOL_MODE = { system: 1, user: 2 };
const DRIVER = { grid: 2, cuda: 3 };
const SSH_LOCAL_USER = 0;

const MOST_PIDS = 2 ** 31 - 1;

const mebibytes = (quantity: string | undefined) =>
  quantity === undefined ? undefined : Math.round((parseQuantity(quantity) ?? 0) / MIB);

const seconds = (duration: string) => Math.trunc((parseDurationMs(duration) ?? 0) / 1000);

function kubeletConfig(spec: NodeClassSpec) {
  const kubelet = checkedKubelet(spec);
  const { podPidsLimit, allowedUnsafeSysctls } = kubelet;
  return {
    cpuManagerPolicy: kubelet.cpuManagerPolicy,
    cpuCfsQuota: kubelet.cpuCFSQuota,
    cpuCfsQuotaPeriod: kubelet.cpuCFSQuotaPeriod,
    imageGcHighThreshold: kubelet.imageGCHighThresholdPercent,
    imageGcLowThreshold: kubelet.imageGCLowThresholdPercent,
    topologyManagerPolicy: kubelet.topologyManagerPolicy,
    containerLogMaxSizeMB: mebibytes(kubelet.containerLogMaxSize),
    containerLogMaxFiles: kubelet.containerLogMaxFiles,
    podMaxPids: podPidsLimit === undefined ? undefined : Math.min(Math.max(Number(podPidsLimit), -1), MOST_PIDS),
    failSwapOn: kubelet.failSwapOn,
    allowedUnsafeSysctls: allowedUnsafeSysctls?.length ? allowedUnsafeSysctls : null,
  };
}

const sysctlName = (field: string) =>
  field
    .replace("IPv4", "Ipv4")
    .replace("IPLocal", "IpLocal")
    .replace("TCPKeepaliveIntvl", "TcpkeepaliveIntvl")
    .replace("TCP", "Tcp");

function linuxConfig({ linuxOSConfig }: NodeClassSpec) {
  if (!linuxOSConfig) return undefined;
  const { swapFileSize, transparentHugePageEnabled, transparentHugePageDefrag, sysctls } = linuxOSConfig;
  return {
    swapFileSizeMB: mebibytes(swapFileSize),
    transparentHugePageEnabled,
    transparentHugePageDefrag,
    sysctls: sysctls && Object.fromEntries(Object.entries(sysctls).map(([field, value]) => [sysctlName(field), value])),
  };
}

function localDnsProfile(nodeClass: NewNode["nodeClass"]) {
  const localDNS = nodeClass.spec?.localDNS;
  if (!localDNS) return undefined;
  const byZone = (overrides: typeof localDNS.vnetDNSOverrides) =>
    Object.fromEntries(
      overrides.map(({ zone, cacheDuration, serveStaleDuration, ...same }) => [
        zone,
        {
          ...same,
          cacheDurationInSeconds: seconds(cacheDuration),
          serveStaleDurationInSeconds: seconds(serveStaleDuration),
        },
      ]),
    );
  return {
    mode: hasLocalDns(nodeClass) ? "Required" : "Disabled",
    vnetDNSOverrides: byZone(localDNS.vnetDNSOverrides),
    kubeDNSOverrides: byZone(localDNS.kubeDNSOverrides),
  };
}

/** The body of a request to AKS's bootstrapping service. Fields that are undefined are left out of its JSON. */
export function provisionRequest(node: NewNode) {
  const { spec = {}, status } = node.nodeClass;
  const { size, capacity, osDisk } = node.allocation.instanceType;
  const { vtpm, secureBoot } = spec.security?.trustedLaunch ?? {};
  const labels = nodeLabels(node);
  const taints = nodeTaints(node.claim.spec);
  checkedSubnet(node.subnetId);
  if (!node.distro) throw new UserError("AKS's bootstrapping service knows no distro for the class's image");
  return {
    provisionProfile: {
      name: "",
      vnetCidrs: [],
      osType: LINUX,
      architecture: size.arch === "arm64" ? "Arm64" : "x64",
      osSku: spec.imageFamily === "AzureLinux" ? OS_SKU.azureLinux : OS_SKU.ubuntu,
      mode: labels[Label.mode] === "system" ? POOL_MODE.system : POOL_MODE.user,
      vmSize: size.name,
      distro: node.distro,
      orchestratorVersion: checkedVersion(status?.kubernetesVersion).version,
      vnetSubnetID: node.subnetId,
      maxPods: capacity.pods,
      storageProfile: osDisk.placement ? "Ephemeral" : "ManagedDisks",
      customNodeLabels: labels,
      nodeTaints: taints.lasting,
      nodeInitializationTaints: taints.startup,
      securityProfile: { sshAccess: SSH_LOCAL_USER, enableVTPM: vtpm, enableSecureBoot: secureBoot },
      enableFIPS: wantsFips(spec),
      artifactStreamingProfile: { enabled: spec.artifactStreaming?.enabled === true },
      gpuProfile: size.gpu?.driver && {
        driverType: size.gpu.driver === "grid" ? DRIVER.grid : DRIVER.cuda,
        installGPUDriver: spec.gpu?.mode !== "None",
      },
      customKubeletConfig: kubeletConfig(spec),
      customLinuxOSConfig: linuxConfig(spec),
      localDNSProfile: localDnsProfile(node.nodeClass),
    },
    provisionHelperValues: { skuCPU: size.vCpus, skuMemory: Math.ceil(size.memoryGiB) },
  };
}
