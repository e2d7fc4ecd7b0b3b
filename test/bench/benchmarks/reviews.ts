import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:tls";
import { REVIEW_PATH } from "../../../shared/service/webhook-configuration.ts";
import { SECOND } from "../../../shared/util/clock.ts";
import { caBundleOf, callWebhook, HASH, RECORD, reviewOf, VERSION } from "../../support/webhook.ts";
import { atLeast, type Row } from "../report.ts";
import type { Cluster } from "../rig/cluster.ts";
import type { Rig } from "../rig/rig.ts";
import { CLASS } from "../rig/samples.ts";
import { elapsedMs, interleave } from "../rig/sampling.ts";

const CONNECTIONS = 16;
const ROUND_MS = SECOND;

/** Reviews that all end in a patch. The class's also counts the claims that it would replace, and warns. */
async function sampleReviews({ kube, model }: Cluster) {
  const { [HASH]: _hash, [VERSION]: _version, [RECORD]: _record, ...annotations } = model.claim.metadata.annotations;
  const { status: _, ...claim } = { ...model.claim, metadata: { ...model.claim.metadata, annotations } };
  const stored = await kube.classes.get(CLASS);
  const edited = { ...stored, spec: { ...stored.spec, osDiskSizeGB: 256 } };
  return { claim: reviewOf(claim), class: reviewOf(edited, { operation: "UPDATE", oldObject: stored }) };
}

/** On bare sockets, since Node's HTTP client would cost as much as the servers do. */
async function rateOf({ port, ca }, body: string) {
  const head = `POST ${REVIEW_PATH} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json`;
  const request = Buffer.from(`${head}\r\nContent-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
  const sockets = Array.from({ length: CONNECTIONS }, () => connect({ host: "127.0.0.1", port, ca }).setNoDelay());
  await Promise.all(sockets.map((socket) => once(socket, "secureConnect")));

  let answered = 0;
  const endsAt = performance.now() + ROUND_MS;
  const keepAsking = async (socket) => {
    let reply = "";
    socket.write(request);
    for await (const chunk of socket) {
      reply += chunk;
      assert(reply.startsWith("HTTP/1.1 200"), reply);
      if (!reply.endsWith("}}")) continue;
      answered++;
      if (performance.now() > endsAt) return;
      reply = "";
      socket.write(request);
    }
    assert.fail("the webhook hung up");
  };
  const ms = await elapsedMs(() => Promise.all(sockets.map(keepAsking)));
  return { rate: (answered * SECOND) / ms };
}

export async function reviews(rig: Rig): Promise<Row[]> {
  const cluster = await rig.cluster();
  const webhook = { port: Number(cluster.programEnv("webhook").WEBHOOK_PORT), ca: await caBundleOf(cluster.kube) };
  const baseline = await rig.noOpWebhook();
  const rows: Row[] = [];
  for (const [kind, body] of Object.entries(await sampleReviews(cluster))) {
    const answer = await callWebhook(webhook.port, body, { ca: webhook.ca });
    assert(JSON.parse(answer.body).response.patch, `the review of a ${kind} gave no patch`);
    const { ours, noOp } = await interleave(
      { rounds: 15, warmUps: 2 },
      { ours: () => rateOf(webhook, body), noOp: () => rateOf(baseline, body) },
    );
    rows.push({ work: `${kind} reviews`, unit: "/s", figure: ours.rate, baseline: noOp.rate, goal: atLeast(0.9) });
  }
  return rows;
}
