// Preloaded into every test process and its children: refuses to connect anywhere but loopback, before any DNS look-up.
const { appendFileSync } = require("node:fs");
const { Socket } = require("node:net");

const ALLOWED_HOSTS = new Set(["127.0.0.1", "localhost", "::1"]);
const connect = Socket.prototype.connect;

/** The TCP host that `connect` was asked for; nothing for a Unix socket. */
function hostOf(args) {
  const [first, second] = Array.isArray(args[0]) ? args[0] : args;
  // Bun also calls `connect` to start TLS on a socket that is open already, such as a proxy's tunnel.
  if (process.versions.bun && first?.socket instanceof Socket) return undefined;
  if (typeof first === "object") return first.path ? undefined : first.host || "localhost";
  if (Number.isNaN(Number(first))) return undefined;
  return typeof second === "string" ? second : "localhost";
}

function refusal(host) {
  // Callers swallow connection errors, so the refusal is also written where the test run will find it.
  if (process.env.SOCKET_GUARD_LOG) appendFileSync(process.env.SOCKET_GUARD_LOG, `${host} (${process.argv[1]})\n`);
  return new Error(`socket guard: refused to connect to ${host}`);
}

Socket.prototype.connect = function (...args) {
  const host = hostOf(args);
  if (host === undefined || ALLOWED_HOSTS.has(host)) return connect.apply(this, args);
  const error = refusal(host);
  process.nextTick(() => this.destroy(error));
  return this;
};

// Bun's fetch is native code that opens no `Socket`. It follows no redirect here, as that would go unchecked.
if (process.versions.bun) {
  const { fetch } = globalThis;
  globalThis.fetch = async (resource, options) => {
    const host = new URL(resource.url ?? resource).hostname.replace(/^\[|\]$/g, "");
    if (!ALLOWED_HOSTS.has(host)) throw refusal(host);
    return fetch(resource, { ...options, redirect: "manual" });
  };
}
