import { readFile } from "node:fs/promises";
import type { Agent, OutgoingHttpHeaders } from "node:http";
import type { RequestOptions } from "node:https";
import type { Cluster, User } from "@kubernetes/client-node";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { getProxyForUrl } from "proxy-from-env";
import { type Clock, MINUTE, SECOND } from "../util/clock.ts";
import { UserError } from "../util/errors.ts";
import { execLogin, type Login, type LoginOptions } from "./exec-login.ts";

const REREAD_FILES_MS = 30 * SECOND;
// Well under the four minutes after which Azure's load balancers drop an idle connection without a word.
const IDLE_CONNECTION_MS = MINUTE;

export interface Session {
  agent: Agent;
  headers: OutgoingHttpHeaders;
  auth?: string | null;
}

/** Credentials and one keep-alive agent, where the library would log in and shake hands again for each request. */
export class Connection {
  readonly server: string;
  readonly isLoopback: boolean;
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
    const { hostname, protocol } = new URL(cluster.server);
    this.isLoopback = /^(localhost|127\.[\d.]+|\[::1\])$/.test(hostname);
    // As in kubectl, the proxy variables never apply to this machine, and plain HTTP (kubectl proxy) needs no opt-in.
    const proxyUrl = cluster.proxyUrl || (this.isLoopback ? undefined : getProxyForUrl(cluster.server));
    this.#cluster = { ...cluster, proxyUrl, skipTLSVerify: cluster.skipTLSVerify || protocol === "http:" };
    this.#user = config.getCurrentUser() ?? { name: "anonymous" };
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
    await config.applyToHTTPSOptions(options);

    const identity = `${options.ca}${options.cert}${options.key}`;
    if (this.#pool?.identity !== identity) {
      this.dropIdleConnections();
      // The library's agent already knows the proxy and the certificates.
      this.#pool = { identity, agent: Object.assign(options.agent as Agent, { keepAlive: true }) };
    }
    return { agent: this.#pool.agent, headers: options.headers as OutgoingHttpHeaders, auth: options.auth };
  }

  async #currentUser(): Promise<User> {
    const { exec, authProvider, ...user } = this.#user;
    const tokenFile = authProvider?.config?.tokenFile;
    if (tokenFile) return { ...user, token: (await readFile(tokenFile, "utf8")).trim() };
    if (!exec) return this.#user;
    if (!this.#login || this.#login.expiresAt <= this.clock.now()) {
      this.#login = await execLogin(exec, this.#cluster, this.loginOptions);
    }
    return { ...user, ...this.#login.credentials };
  }
}
