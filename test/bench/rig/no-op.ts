import { fork } from "node:child_process";
import { once } from "node:events";
import { createAuthority, issueCertificate } from "../../../shared/service/certificates.ts";
import { DAY } from "../../../shared/util/clock.ts";

/** Starts the baseline webhook in a process of its own, with the same kind of certificate as ours. */
export async function startNoOpWebhook() {
  const request = { commonName: "no-op", now: Date.now(), lifetimeMs: DAY };
  const authority = await createAuthority({ ...request, commonName: "no-op authority" });
  const pair = await issueCertificate(authority, { ...request, hosts: ["127.0.0.1"] });
  const child = fork(new URL("no-op-server.js", import.meta.url), { execArgv: [] });
  child.send(pair);
  const [port] = await once(child, "message");
  return { port, ca: authority.cert, stop: () => child.disconnect() };
}
