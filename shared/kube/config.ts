import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import type { User } from "@kubernetes/client-node";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { newClusters, newContexts, newUsers } from "@kubernetes/client-node/dist/config_types.js";
import { parse } from "yaml";
import { fromBase64 } from "../util/base64.ts";
import { messageOf, UserError } from "../util/errors.ts";

export type { KubeConfig };

export interface KubeConfigSource {
  /** One file, which must exist. Otherwise the files in `env.KUBECONFIG`, then ~/.kube/config, then the pod's own. */
  kubeconfig?: string;
  context?: string;
  env: NodeJS.ProcessEnv;
}

/** Finds the cluster as kubectl would. The library's own loader lets the last file win and falls back on localhost. */
export function loadKubeConfig({ kubeconfig, context, env }: KubeConfigSource): KubeConfig {
  const files = readKubeConfigs({ kubeconfig, env });
  const ofPod = files.length === 0 ? podKubeConfig(env) : undefined;
  if (ofPod) return ofPod;

  const config = new KubeConfig();
  // Look-ups take the first entry of a name, so the first file wins.
  config.loadFromOptions({
    clusters: files.flatMap((file) => file.clusters),
    users: files.flatMap((file) => file.users),
    contexts: files.flatMap((file) => file.contexts),
    currentContext: context || files.find((file) => file.currentContext)?.currentContext || "",
  });
  assertUsable(config);
  return config;
}

export const contextNames = (source: KubeConfigSource): string[] => [
  ...new Set(readKubeConfigs(source).flatMap((file) => file.contexts.map(({ name }) => name))),
];

function readKubeConfigs({ kubeconfig, env }: KubeConfigSource): KubeConfig[] {
  const listed = env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const candidates = listed.length > 0 ? listed : [join(env.HOME ?? homedir(), ".kube", "config")];
  return (kubeconfig ? [kubeconfig] : candidates.filter((path) => existsSync(path))).map(readKubeConfig);
}

/** The pod's own service account; nothing outside a pod. */
export function podKubeConfig(env: NodeJS.ProcessEnv): KubeConfig | undefined {
  if (!env.KUBERNETES_SERVICE_HOST) return undefined;
  const config = new KubeConfig();
  config.loadFromCluster();
  return config;
}

function assertUsable(config: KubeConfig): void {
  const name = config.currentContext;
  if (!name) {
    throw new UserError("no cluster is selected; pass --kubeconfig or --context, or run `az aks get-credentials`");
  }
  if (!config.getContextObject(name)) {
    throw new UserError(`there is no context "${name}"; \`kubectl config get-contexts\` lists them`);
  }
  if (!config.getCurrentCluster()) {
    throw new UserError(`context "${name}" names a cluster that the kubeconfig lacks; run \`az aks get-credentials\``);
  }
}

function readKubeConfig(path: string): KubeConfig {
  try {
    // Pretty errors quote the file, which holds keys.
    const file = parse(readFileSync(path, "utf8"), { prettyErrors: false, logLevel: "error" }) ?? {};
    const lenient = { onInvalidEntry: "filter" } as const;
    const config = new KubeConfig();
    config.loadFromOptions({
      clusters: newClusters(file.clusters, lenient),
      contexts: newContexts(file.contexts, lenient),
      users: newUsers(file.users, lenient).map((user) => withFileCredentials(user, file.users, dirname(path))),
      currentContext: file["current-context"],
    });
    config.makePathsAbsolute(dirname(path));
    return config;
  } catch (error) {
    throw new UserError(`cannot read the kubeconfig ${path}: ${messageOf(error)}`);
  }
}

/** The library overlooks `tokenFile`, and does not look for a relative login command beside the kubeconfig. */
function withFileCredentials(user: User, entries: { name: string; user?: { tokenFile?: string } }[], folder: string) {
  const tokenFile = entries.find((entry) => entry.name === user.name)?.user?.tokenFile;
  if (tokenFile) {
    return { ...user, authProvider: { name: "tokenFile", config: { tokenFile: resolve(folder, tokenFile) } } };
  }
  const command: string | undefined = user.exec?.command;
  return command?.includes("/") ? { ...user, exec: { ...user.exec, command: resolve(folder, command) } } : user;
}

/** The PEM text of the authority that signed the API server's certificate, if the configuration names one. */
export function clusterAuthority(config: KubeConfig): string | undefined {
  const { caFile, caData } = config.getCurrentCluster() ?? {};
  if (caFile) return readFileSync(caFile, "utf8");
  return caData ? fromBase64(caData) : undefined;
}
