// kubectl reads the proxy variables by Go's rules, which differ from those of curl and of Node's libraries.
import { BlockList, isIP } from "node:net";
import { UserError } from "../util/errors.ts";

const hostOf = (url: URL) => url.hostname.replace(/^\[|\]$/g, "");

export const isLoopback = (url: URL): boolean =>
  hostOf(url) === "localhost" || isIn(hostOf(url), "127.0.0.0/8") || isIn(hostOf(url), "::1");

/** The proxy through which kubectl would reach `url`, if any. */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv): string | undefined {
  const variable = (name: string) => env[name] || env[name.toLowerCase()] || "";
  const name = url.protocol === "http:" ? "HTTP_PROXY" : "HTTPS_PROXY";
  const given = variable(name);
  const exceptions = variable("NO_PROXY").toLowerCase().split(",");
  if (!given || isLoopback(url) || exceptions.some((entry) => covers(entry.trim(), url))) return undefined;
  const proxy = given.includes("://") ? given : `http://${given}`;
  // The value is not shown, as it may hold a password.
  if (!URL.canParse(proxy)) throw new UserError(`${name} is not a URL; try http://HOST:PORT`);
  return proxy;
}

/** An entry is `*`, a CIDR range, or an address or a domain with an optional port. `.domain` is only its subdomains. */
function covers(entry: string, url: URL): boolean {
  const host = hostOf(url);
  if (entry === "*" || isIn(host, entry)) return true;
  const [, bracketed, bare, port] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(entry) ?? [];
  const name = bracketed ?? bare;
  if (!name || (port && port !== (url.port || (url.protocol === "http:" ? "80" : "443")))) return false;
  if (isIP(host)) return isIn(host, name);
  const domain = name.replace(/^\*\./, ".");
  return domain.startsWith(".") ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

/** Whether `host` is an address, and is the one that `range` names or within it. */
function isIn(host: string, range: string): boolean {
  const [, network = "", prefix] = /^([^/]+)(?:\/(\d+))?$/.exec(range) ?? [];
  const version = isIP(network);
  const [family, bits] = version === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  if (version === 0 || isIP(host) !== version || Number(prefix) > bits) return false;
  const addresses = new BlockList();
  addresses.addSubnet(network, Number(prefix ?? bits), family);
  return addresses.check(host, family);
}
