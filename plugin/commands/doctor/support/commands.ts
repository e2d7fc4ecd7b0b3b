// The commands that several fixes have in common.
import { shellWord } from "../../../../shared/util/shell.ts";
import { PROGRAM } from "../../../cli/help.ts";

type Program = "webhook" | "controller";

export const REHASH = [`${PROGRAM} rehash --all --dry-run`, `${PROGRAM} rehash --all`];

export const configure = (cluster: string, resourceGroup = "GROUP"): string =>
  `${PROGRAM} configure ${shellWord(cluster)} -g ${shellWord(resourceGroup)}`;

export const inNamespace = (namespace: string, command: string): string =>
  `kubectl -n ${shellWord(namespace)} ${command}`;

export const logsOf = (program: Program, namespace: string): string =>
  inNamespace(namespace, `logs deploy/aks-karpenter-${program}`);

export const restartOf = (program: Program, namespace: string): string =>
  inNamespace(namespace, `rollout restart deploy/aks-karpenter-${program}`);
