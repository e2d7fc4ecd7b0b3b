import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { isatty } from "node:tty";
import type { Cluster, User } from "@kubernetes/client-node";
import { toBase64 } from "../util/base64.ts";
import { messageOf, UserError } from "../util/errors.ts";

interface ExecConfig {
  apiVersion: string;
  command: string;
  args?: string[] | null;
  env?: { name: string; value: string }[] | null;
  installHint?: string;
  interactiveMode?: "Never" | "IfAvailable" | "Always";
  provideClusterInfo?: boolean;
}

export interface Login {
  credentials: Pick<User, "token" | "certData" | "keyData">;
  expiresAt: number;
}

export interface LoginOptions {
  env?: NodeJS.ProcessEnv;
  /** Nobody is there to answer the command: it gets no terminal, and ends with `signal`. */
  unattended?: boolean;
  signal?: AbortSignal;
}

/** Runs a kubeconfig's login command, such as kubelogin. Unlike the library, it lets the command's prompts through. */
export async function execLogin(exec: ExecConfig, cluster: Cluster, options: LoginOptions): Promise<Login> {
  const { env, unattended, signal } = options;
  const interactive = !unattended && exec.interactiveMode !== "Never" && isatty(0);
  const clusterInfo = { server: cluster.server, "certificate-authority-data": cluster.caData };
  const spec = { interactive, cluster: exec.provideClusterInfo ? clusterInfo : undefined };
  const child = spawn(exec.command, exec.args ?? [], {
    stdio: [interactive ? "inherit" : "ignore", "pipe", unattended ? "ignore" : "inherit"],
    signal: unattended ? signal : undefined,
    env: {
      ...env,
      ...Object.fromEntries(exec.env?.map(({ name, value }) => [name, value]) ?? []),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: exec.apiVersion, kind: "ExecCredential", spec }),
    },
  });
  const [output, [code]] = await Promise.all([text(child.stdout), once(child, "close")]).catch((error) => {
    const nextStep = exec.installHint?.trim() ?? "install it, or fix the kubeconfig";
    throw new UserError(`cannot run the login command ${exec.command} (${messageOf(error)}); ${nextStep}`);
  });
  const login = code === 0 ? readLogin(output) : undefined;
  if (!login) throw new UserError(`the login command ${exec.command} gave no credential (exit ${code}); log in again`);
  return login;
}

function readLogin(output: string): Login | undefined {
  const base64 = (pem?: string) => pem && toBase64(pem);
  try {
    const { token, clientCertificateData, clientKeyData, expirationTimestamp } = JSON.parse(output).status;
    if (!token && !clientCertificateData) return undefined;
    return {
      credentials: { token, certData: base64(clientCertificateData), keyData: base64(clientKeyData) },
      expiresAt: Date.parse(expirationTimestamp) || Number.POSITIVE_INFINITY,
    };
  } catch {
    // The parser's message would quote the credential.
    return undefined;
  }
}
