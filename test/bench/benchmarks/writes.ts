import assert from "node:assert/strict";
import { webhookConfiguration } from "../../../shared/service/webhook-configuration.ts";
import { SECOND } from "../../../shared/util/clock.ts";
import { sleep } from "../../soak/patience.ts";
import { nodeClaim } from "../../support/objects.ts";
import { configureWebhooks, HASH } from "../../support/webhook.ts";
import { atMost, type Row } from "../report.ts";
import type { Rig } from "../rig/rig.ts";
import { CLASS, REQUIREMENTS, typicalClass } from "../rig/samples.ts";
import { elapsedMs, interleave } from "../rig/sampling.ts";

/** This label says which webhook an object goes to, so that they can take turns write by write. */
const ROUTE = "bench.example/webhook";
const ROUTES = ["ours", "noOp", "none"];
const ROUNDS = { rounds: 400, warmUps: 100 };

const selecting = (route: string) => ({ matchLabels: { [ROUTE]: route } });

async function routeByLabel(kube, { port, ca }): Promise<() => Promise<void>> {
  const { webhooks } = webhookConfiguration({ url: `https://127.0.0.1:${port}` });
  await kube.webhookConfigurations.create({
    metadata: { name: "no-op" },
    webhooks: webhooks.map((webhook) => ({
      ...webhook,
      clientConfig: { ...webhook.clientConfig, caBundle: btoa(ca) },
      objectSelector: selecting("noOp"),
      // A baseline that could not be reached must not pass for one that answered.
      failurePolicy: "Fail",
    })),
  });
  await configureWebhooks(kube, "objectSelector", selecting("ours"));
  // The API server gives no sign of having taken up a configuration.
  await sleep(2 * SECOND);
  return async () => {
    await kube.webhookConfigurations.delete("no-op");
    await configureWebhooks(kube, "objectSelector", {});
  };
}

async function compare(kind: string, write: (route: string, serial: number) => Promise<object>): Promise<Row[]> {
  let serial = 0;
  const timed = (route: string) => async () => {
    let written;
    const ms = await elapsedMs(async () => {
      written = await write(route, ++serial);
    });
    assert.equal(HASH in (written.metadata.annotations ?? {}), route === "ours", `a ${kind} took the wrong route`);
    return { ms };
  };
  const { ours, noOp, none } = await interleave(ROUNDS, Object.fromEntries(ROUTES.map((to) => [to, timed(to)])));
  return [
    { work: `${kind} write, p50`, unit: "ms", figure: ours.ms, baseline: noOp.ms, goal: atMost(1.1) },
    { work: "  against no webhook", unit: "ms", figure: ours.ms, baseline: none.ms },
  ];
}

export async function writes(rig: Rig): Promise<Row[]> {
  const { kube } = await rig.cluster();
  const undoRouting = await routeByLabel(kube, await rig.noOpWebhook());
  const labelled = (route: string) => ({ labels: { [ROUTE]: route } });
  const classOf = (route: string) => `edited-${route.toLowerCase()}`;
  for (const route of ROUTES) await kube.classes.create(typicalClass(classOf(route), labelled(route)));

  const rows = [
    ...(await compare("claim", (route, serial) =>
      kube.claims.create(nodeClaim(`new-${serial}`, CLASS, { requirements: REQUIREMENTS }, labelled(route))),
    )),
    ...(await compare("class", (route, serial) =>
      kube.classes.patch(classOf(route), { spec: { osDiskSizeGB: 200 + serial } }),
    )),
  ];
  for (const resource of [kube.claims, kube.classes]) {
    await kube.request({ method: "DELETE", path: resource.path(), query: { labelSelector: ROUTE } });
  }
  await undoRouting();
  return rows;
}
