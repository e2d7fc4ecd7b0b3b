import { SECOND } from "../../shared/util/clock.ts";
import { userAgent } from "../../shared/util/version.ts";

export type NameKind = "classes" | "pools" | "claims" | "nodes" | "pods" | "namespaces" | "contexts";

const PATIENCE_MS = 3 * SECOND;
const NAMESPACES = { apiVersion: "v1", kind: "Namespace", plural: "namespaces" };

/** The names of a kind, under the connection flags typed so far. A failure gives none: Tab is no place for an error. */
export async function namesInCluster(
  kind: NameKind,
  flags: Record<string, string>,
  env: NodeJS.ProcessEnv,
): Promise<string[]> {
  try {
    const { kubeconfig, context, cluster, user, server, token, as, "as-group": group } = flags;
    const { contextNames, loadKubeConfig } = await import("../../shared/kube/config.ts");
    if (kind === "contexts") return contextNames({ kubeconfig, env });

    const config = loadKubeConfig({ kubeconfig, context, cluster, user, server, token, env });
    const { KubeClient } = await import("../../shared/kube/client.ts");
    const kube = new KubeClient(config, {
      userAgent: userAgent("plugin"),
      env,
      impersonate: { user: as, groups: group ? [group] : undefined },
      signal: AbortSignal.timeout(PATIENCE_MS),
      unattended: true,
    });
    const namespace = flags.namespace ?? config.getContextObject(config.getCurrentContext())?.namespace ?? "default";
    const resource =
      kind === "namespaces" ? kube.resource(NAMESPACES) : kind === "pods" ? kube.pods.in(namespace) : kube[kind];
    return (await resource.list({ metadataOnly: true, pageSize: 0 })).map(({ metadata }) => metadata.name);
  } catch {
    return [];
  }
}
