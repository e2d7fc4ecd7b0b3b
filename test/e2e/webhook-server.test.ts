import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { Agent, createServer } from "node:https";
import { connect as connectTcp } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { connect } from "node:tls";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { createAuthority, issueCertificate } from "../../shared/service/certificates.ts";
import { DAY } from "../../shared/util/clock.ts";
import { nodeClaim, nodeClass } from "../support/objects.ts";
import { scratchFolder } from "../support/run.ts";
import { useSandbox } from "../support/sandbox.ts";
import { caBundleOf, callWebhook, metricTotal, reviewOf } from "../support/webhook.ts";

const sandbox = useSandbox({ controller: false });

const MIB = 1024 * 1024;
const REVIEW = reviewOf(nodeClass());
const head = (length, more = "") =>
  `POST /stamp HTTP/1.1\r\nHost: hook\r\nContent-Type: application/json\r\nContent-Length: ${length}\r\n${more}\r\n`;

let ca;
let port;
beforeAll(async () => {
  ca = await caBundleOf(sandbox.kube);
  port = Number(sandbox.programEnv("webhook").WEBHOOK_PORT);
});

const call = (body, options) => callWebhook(port, body, { ca, ...options });
const counted = async (name, labels) => metricTotal(await sandbox.metrics("webhook"), name, labels);

async function open(options) {
  const socket = connect({ host: "127.0.0.1", port, ca, ...options });
  await once(socket, "secureConnect");
  return socket;
}

async function replica(env) {
  const started = await sandbox.spawnReplica("webhook", env);
  onTestFinished(() => started.stop({ kill: true }));
  return { ...started, port: started.env.WEBHOOK_PORT };
}

describe("requests", () => {
  const chunked = { headers: { "Transfer-Encoding": "chunked" } };
  it.each([
    ["one that is not JSON", "{", {}, 400, "malformed"],
    ["one that is not a review", "{}", {}, 400, "malformed"],
    ["a deeply nested one", "[".repeat(MIB), {}, 400, "too_complex"],
    ["one of another type", REVIEW, { headers: { "Content-Type": "text/plain" } }, 415, "not_json"],
    ["one for another path", REVIEW, { path: "/%" }, 404, "not_found"],
    ["one that announces too much", "", { headers: { "Content-Length": 25 * MIB } }, 413, "too_large"],
    ["one that turns out too large", " ".repeat(25 * MIB), chunked, 413, "too_large"],
  ])("%s is refused and counted", async (_name, body, options, status, reason) => {
    const before = await counted("refused_requests_total", { reason });
    const agent = new Agent({ keepAlive: true });
    onTestFinished(() => agent.destroy());
    expect(await call(body, { ...options, agent })).toMatchObject({
      status,
      body: expect.stringMatching(/^[^\n]{10,99}\n$/),
    });
    expect(await counted("refused_requests_total", { reason })).toBe(before + 1);
    expect((await call(REVIEW)).status).toBe(200);
  });

  it("as large as the API server can send are reviewed", async () => {
    const large = reviewOf(nodeClass("large", { tags: { a: "<".repeat(3 * MIB) } })).replaceAll("<", "\\u003c");
    expect(JSON.parse((await call(large)).body).response).toMatchObject({ allowed: true, patchType: "JSONPatch" });
  });

  it("that are large are refused while too many are under way, and ordinary ones are not", async () => {
    const hogs = await Promise.all([open(), open(), open()]);
    const answers = hogs.map(async (socket) => String((await once(socket, "data"))[0]));
    for (const socket of hogs) socket.write(head(24 * MIB) + " ".repeat(17 * MIB));
    expect(await Promise.race(answers)).toMatch(/^HTTP\/1.1 503/);
    expect((await call(REVIEW)).status).toBe(200);

    for (const socket of hogs) socket.destroy();
    await expect.poll(async () => (await call(REVIEW + " ".repeat(23 * MIB))).status).toBe(200);
  });

  it("for another kind, a subresource or a deletion are allowed unchanged", async () => {
    const others = [
      reviewOf({ ...nodeClaim("a"), kind: "NodePool" }),
      reviewOf(nodeClass(), { subResource: "status" }),
      reviewOf(nodeClass(), { operation: "DELETE", object: null, oldObject: nodeClass() }),
    ];
    for (const review of others)
      expect(JSON.parse((await call(review)).body).response).toEqual({ uid: "uid-1", allowed: true });
  });

  it("that stall are cut off, while an idle connection outlasts them", async () => {
    const [unused, used] = [await open(), await open()];
    used.write(head(REVIEW.length) + REVIEW);
    expect(String((await once(used, "data"))[0])).toContain("Keep-Alive: timeout=120");

    const noHandshake = connectTcp(port, "127.0.0.1")
      .on("error", () => {})
      .resume();
    const stalled = ["POST /stamp HTTP/1.1\r\nHo", `${head(100)}{`].map(async (start) => {
      const socket = await open();
      socket.write(start);
      return text(socket);
    });
    const [answers] = await Promise.all([Promise.all(stalled), once(noHandshake, "close")]);
    expect(answers).toEqual(answers.map(() => expect.stringMatching(/^HTTP\/1.1 408/)));

    for (const socket of [unused, used]) {
      socket.write(head(REVIEW.length, "Connection: close\r\n") + REVIEW);
      expect(await text(socket)).toContain('"allowed":true');
    }
  });

  it("need TLS 1.2 or later", async () => {
    (await open({ maxVersion: "TLSv1.2" })).end();
    const old = { minVersion: "TLSv1", maxVersion: "TLSv1.1", ciphers: "DEFAULT@SECLEVEL=0" };
    await expect(open(old)).rejects.toMatchObject({ code: "ERR_SSL_TLSV1_ALERT_PROTOCOL_VERSION" });
  });
});

describe("callers", () => {
  it("must show a client certificate with an allowed name, when a CA is set", async () => {
    const validity = { now: Date.now(), lifetimeMs: DAY };
    const [trusted, other] = await Promise.all(
      [1, 2].map(() => createAuthority({ commonName: "clients", ...validity })),
    );
    const file = join(scratchFolder(), "ca.crt");
    writeFileSync(file, trusted.cert);
    const { port } = await replica({ WEBHOOK_CLIENT_CA_FILE: file, WEBHOOK_CLIENT_NAMES: "apiserver" });
    const statusAs = async (authority, commonName) => {
      const pair = await issueCertificate(authority, { commonName, ...validity });
      return (await callWebhook(port, REVIEW, { ca, ...pair })).status;
    };
    expect(await statusAs(trusted, "apiserver")).toBe(200);
    expect(await statusAs(trusted, "someone")).toBe(401);
    expect(await statusAs(other, "apiserver")).toBe(401);

    const resuming = new Agent();
    for (let call = 0; call < 2; call++) {
      expect(await callWebhook(port, REVIEW, { ca, agent: resuming })).toMatchObject({
        status: 401,
        body: expect.stringContaining("is required"),
      });
    }
  });

  it("must send a valid token, when keys are set", async () => {
    const [first, second] = await Promise.all([generateKeyPair("ES256"), generateKeyPair("ES256")]);
    const file = join(scratchFolder(), "jwks.json");
    const trust = async ({ publicKey }) => writeFileSync(file, JSON.stringify({ keys: [await exportJWK(publicKey)] }));
    await trust(first);
    const expected = {
      WEBHOOK_TOKEN_ISSUER: "cluster",
      WEBHOOK_TOKEN_AUDIENCE: "hook",
      WEBHOOK_TOKEN_SUBJECT: "apiserver",
    };
    const { port, logs } = await replica({ WEBHOOK_TOKEN_JWKS: file, ...expected });
    async function statusWith({ privateKey }, changes) {
      const claims = { iss: "cluster", aud: "hook", sub: "apiserver", exp: Date.now() / 1000 + 600, ...changes };
      const token = await new SignJWT(claims).setProtectedHeader({ alg: "ES256" }).sign(privateKey);
      return (await callWebhook(port, REVIEW, { ca, headers: { Authorization: `Bearer ${token}` } })).status;
    }
    expect(await statusWith(first)).toBe(200);
    expect((await callWebhook(port, REVIEW, { ca })).status).toBe(401);
    for (const wrong of [{ iss: "x" }, { aud: "x" }, { sub: "x" }, { exp: 1 }, { exp: undefined }]) {
      expect(await statusWith(first, wrong), JSON.stringify(wrong)).toBe(401);
    }
    expect(await statusWith(second)).toBe(401);
    await trust(second);
    expect([await statusWith(first), await statusWith(second)]).toEqual([401, 200]);
    expect(logs()).not.toContain("eyJ");
  });

  it("may be known by keys at a URL, and are refused while that cannot be read", async () => {
    const validity = { now: Date.now(), lifetimeMs: DAY };
    const authority = await createAuthority({ commonName: "issuer", ...validity });
    const { publicKey, privateKey } = await generateKeyPair("ES256");
    const keys = JSON.stringify({ keys: [await exportJWK(publicKey)] });
    let status = 500;
    const tls = await issueCertificate(authority, { commonName: "keys", hosts: ["127.0.0.1"], ...validity });
    const issuer = createServer(tls, (_, response) => response.writeHead(status).end(keys));
    await once(issuer.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => issuer.close().closeAllConnections());
    const file = join(scratchFolder(), "ca.crt");
    writeFileSync(file, authority.cert);
    const { port } = await replica({
      NODE_EXTRA_CA_CERTS: file,
      WEBHOOK_TOKEN_JWKS: `https://127.0.0.1:${issuer.address().port}/keys`,
      WEBHOOK_TOKEN_ISSUER: "cluster",
      WEBHOOK_TOKEN_AUDIENCE: "hook",
    });
    const claims = { iss: "cluster", aud: "hook", exp: Date.now() / 1000 + 600 };
    const token = await new SignJWT(claims).setProtectedHeader({ alg: "ES256" }).sign(privateKey);
    const review = () => callWebhook(port, REVIEW, { ca, headers: { Authorization: `Bearer ${token}` } });

    expect((await review()).status).toBe(401);
    status = 200;
    expect((await review()).status).toBe(200);
  });
});

it("drains on SIGTERM: it is not ready, but answers, and finishes what is under way", async () => {
  const { pid, port, env, logs } = await replica({ WEBHOOK_SHUTDOWN_DELAY: "4s" });
  const probe = async (path) => (await fetch(`http://127.0.0.1:${env.HEALTH_PROBE_PORT}${path}`)).status;
  process.kill(pid, "SIGTERM");
  await expect.poll(() => probe("/readyz")).toBe(503);
  const underWay = await open({ port });
  underWay.write(head(REVIEW.length));
  const agent = new Agent({ keepAlive: true });
  expect(await callWebhook(port, REVIEW, { ca, agent })).toMatchObject({
    status: 200,
    headers: { connection: "close" },
  });
  expect(await probe("/healthz")).toBe(200);

  await expect
    .poll(() =>
      callWebhook(port, REVIEW, { ca }).then(
        () => "open",
        () => "closed",
      ),
    )
    .toBe("closed");
  underWay.write(REVIEW);
  expect(await text(underWay)).toContain('"allowed":true');
  await expect.poll(logs).toContain('"message":"stopped"');
});

it("admits a write unchanged after an error of its own, and counts that", async () => {
  await sandbox.stop("apiserver", { kill: true });
  const reviews = [reviewOf(nodeClaim("a", "uncached")), reviewOf(nodeClass("a", {}, { annotations: [] }))];
  for (const review of reviews) {
    const { response } = JSON.parse((await call(review)).body);
    expect(response).toEqual({
      uid: "uid-1",
      allowed: true,
      warnings: [expect.stringContaining("admitted unchanged")],
    });
  }
  expect(await counted("reviews_total", { result: "error" })).toBe(2);
});
