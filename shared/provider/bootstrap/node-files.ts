import { describeImage } from "../images/ids.ts";
import { compareVersions } from "../images/versions.ts";

/** The earliest node image that is known to cache the `oss/v2` build. Later ones dropped the other. */
const FIRST_WITH_V2_PAUSE = "202511.07.0";

/** The one that the node's image has cached, so that no pod waits for a pull. An admin's own image counts as recent. */
export function pauseImage(imageID = ""): string {
  const image = describeImage(imageID);
  const isOld = image && image.gallery !== "own" && compareVersions(image.version, FIRST_WITH_V2_PAUSE) < 0;
  return `mcr.microsoft.com/oss/${isOld ? "" : "v2/"}kubernetes/pause:3.6`;
}

const CRI = 'plugins."io.containerd.grpc.v1.cri"';

/** Version 2 of the format, which containerd 2 still reads. */
export const containerdConfig = (runtime: "runc" | "nvidia-container-runtime", pause: string): string => `version = 2
oom_score = 0
[${CRI}]
sandbox_image = "${pause}"
[${CRI}.containerd]
default_runtime_name = "${runtime}"
[${CRI}.containerd.runtimes.${runtime}]
runtime_type = "io.containerd.runc.v2"
[${CRI}.containerd.runtimes.${runtime}.options]
BinaryName = "/usr/bin/${runtime}"
SystemdCgroup = true
[${CRI}.containerd.runtimes.untrusted]
runtime_type = "io.containerd.runc.v2"
[${CRI}.containerd.runtimes.untrusted.options]
BinaryName = "/usr/bin/${runtime}"
[${CRI}.registry]
config_path = "/etc/containerd/certs.d"
[${CRI}.registry.headers]
X-Meta-Source-Client = ["azure/aks"]
[metrics]
address = "0.0.0.0:10257"
`;

export const SYSCTL_CONFIG = `net.core.message_burst=80
net.core.message_cost=40
net.core.somaxconn=16384
net.ipv4.neigh.default.gc_thresh1=4096
net.ipv4.neigh.default.gc_thresh2=8192
net.ipv4.neigh.default.gc_thresh3=16384
net.ipv4.tcp_max_syn_backlog=16384
net.ipv4.tcp_retries2=8
`;
