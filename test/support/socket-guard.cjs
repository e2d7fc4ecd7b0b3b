// Preloaded into every test process and its children: refuses to connect anywhere but loopback, before any DNS look-up.
const { appendFileSync } = require("node:fs");
const { Socket } = require("node:net");

const ALLOWED_HOSTS = new Set(["127.0.0.1", "localhost", "::1"]);
const connect = Socket.prototype.connect;

/** The TCP host that `connect` was asked for; nothing for a Unix socket. */
function hostOf(args) {
  const [first, second] = Array.isArray(args[0]) ? args[0] : args;
  if (typeof first === "object") return first.path ? undefined : first.host || "localhost";
  if (Number.isNaN(Number(first))) return undefined;
  return typeof second === "string" ? second : "localhost";
}

Socket.prototype.connect = function (...args) {
  const host = hostOf(args);
  if (host === undefined || ALLOWED_HOSTS.has(host)) return connect.apply(this, args);
  // Callers swallow connection errors, so the refusal is also written where the test run will find it.
  if (process.env.SOCKET_GUARD_LOG) appendFileSync(process.env.SOCKET_GUARD_LOG, `${host} (${process.argv[1]})\n`);
  process.nextTick(() => this.destroy(new Error(`socket guard: refused to connect to ${host}`)));
  return this;
};
