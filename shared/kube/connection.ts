import { readFile } from "node:fs/promises";
import type { Agent, OutgoingHttpHeaders } from "node:http";
import type { RequestOptions } from "node:https";
import { createSecureContext } from "node:tls";
import type { Cluster, User } from "@kubernetes/client-node";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { type Clock, MINUTE, SECOND } from "../util/clock.ts";
import { messageOf, UserError } from "../util/errors.ts";
import type { Impersonation, KubeUser } from "./config.ts";
import { execLogin, type Login, type LoginOptions } from "./exec-login.ts";
import { isLoopback, proxyFor } from "./proxy.ts";

const REREAD_FILES_MS = 30 * SECOND;
// Well under the four minutes after which Azure's load balancers drop an idle connection without a word.
const IDLE_CONNECTION_MS = MINUTE;

const FETCH_AGAIN = "fix the kubeconfig, or run `az aks get-credentials --overwrite-existing`";

export interface Session {
  agent: Agent;
  headers: OutgoingHttpHeaders;
  auth?: string | null;
}

/** Credentials and one keep-alive agent, where the library would log in and shake hands again for each request. */
export class Connection {
  readonly server: string;
  readonly isLoopback: boolean;
  readonly impersonation: Impersonation | undefined;
  readonly #cluster: Cluster;
  readonly #user: User;
  #session: { value: Promise<Session>; renewAt: number } | undefined;
  #login: Login | undefined;
  #pool: { agent: Agent; identity: string } | undefined;

  constructor(
    config: KubeConfig,
    private readonly loginOptions: LoginOptions,
    private readonly clock: Clock,
  ) {
    const cluster = config.getCurrentCluster();
    if (!cluster || !URL.canParse(cluster.server)) {
      throw new UserError(`the server of context "${config.currentContext}" is not a URL; fix the kubeconfig`);
    }
    this.server = cluster.server;
    const url = new URL(cluster.server);
    this.isLoopback = isLoopback(url);
    const proxyUrl = cluster.proxyUrl || proxyFor(url, loginOptions.env ?? {});
    // As in kubectl, plain HTTP (kubectl proxy) needs no opt-in.
    this.#cluster = { ...cluster, proxyUrl, skipTLSVerify: cluster.skipTLSVerify || url.protocol === "http:" };
    this.#user = config.getCurrentUser() ?? { name: "anonymous" };
    this.impersonation = (this.#user as KubeUser).impersonation;
  }

  session(): Promise<Session> {
    if (this.#session && this.clock.now() < this.#session.renewAt) return this.#session.value;
    // While a login is pending, however long its prompt takes, every caller shares it.
    const session = { value: this.#open(), renewAt: Number.POSITIVE_INFINITY };
    session.value.then(
      () => {
        session.renewAt = Math.min(this.clock.now() + REREAD_FILES_MS, this.#login?.expiresAt ?? session.renewAt);
      },
      () => {
        session.renewAt = 0;
      },
    );
    this.#session = session;
    return session.value;
  }

  /** Forgets credentials that the server refused, unless another caller has already replaced them. */
  expire(refused: Promise<Session>): void {
    if (this.#session?.value !== refused) return;
    this.#session = undefined;
    this.#login = undefined;
  }

  /** One connection that died silently makes its idle siblings suspect. */
  dropIdleConnections(): void {
    for (const socket of Object.values(this.#pool?.agent.freeSockets ?? {}).flat()) socket?.destroy();
  }

  async #open(): Promise<Session> {
    const config = new KubeConfig();
    config.loadFromClusterAndUser(this.#cluster, await this.#currentUser());
    const options: RequestOptions = { timeout: IDLE_CONNECTION_MS };
    await config.applyToHTTPSOptions(options).catch(unreadable);

    const identity = `${options.ca}${options.cert}${options.key}`;
    if (this.#pool?.identity !== identity) {
      assertUsable(options, this.#user.name);
      this.dropIdleConnections();
      // The library's agent already knows the proxy and the certificates.
      this.#pool = { identity, agent: Object.assign(options.agent as Agent, { keepAlive: true }) };
    }
    return { agent: this.#pool.agent, headers: options.headers as OutgoingHttpHeaders, auth: options.auth };
  }

  async #currentUser(): Promise<User> {
    const { exec, authProvider, ...user } = this.#user;
    const tokenFile = authProvider?.config?.tokenFile;
    if (tokenFile) return { ...user, token: (await readFile(tokenFile, "utf8").catch(unreadable)).trim() };
    if (!exec) return this.#user;
    if (!this.#login || this.#login.expiresAt <= this.clock.now()) {
      this.#login = await execLogin(exec, this.#cluster, this.loginOptions);
    }
    return { ...user, ...this.#login.credentials };
  }
}

function unreadable(error: unknown): never {
  throw new UserError(`cannot read the credentials for the cluster (${messageOf(error)}); ${FETCH_AGAIN}`);
}

/** Left to the first request, these fail with nothing but a code of OpenSSL's. */
function assertUsable({ cert, key }: RequestOptions, user: string): void {
  const suspects = [
    ["client certificate is not valid PEM", { cert }],
    ["client key is not an unencrypted PEM key", { key }],
    ["client key does not belong to its certificate", { cert, key }],
  ] as const;
  for (const [problem, parts] of cert || key ? suspects : []) {
    try {
      createSecureContext(parts);
    } catch (cause) {
      throw new UserError(`the ${problem} (user "${user}" of the kubeconfig); ${FETCH_AGAIN}`, { cause });
    }
  }
}
