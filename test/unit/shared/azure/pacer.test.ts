import { describe, expect, it } from "vitest";
import { Pacer } from "../../../../shared/azure/pacer.ts";
import { fakeClock } from "../../../support/fake-clock.ts";

const GROUP = "https://azure.example/subscriptions/s/resourceGroups/g/providers";
const vm = (name) => `${GROUP}/Microsoft.Compute/virtualMachines/${name}`;
const nic = (name) => `${GROUP}/Microsoft.Network/networkInterfaces/${name}`;
const WRITE = { method: "PUT", url: vm("a") };
const times = (count, each) => Array.from({ length: count }, (_, index) => each(index));

function paced() {
  const clock = fakeClock();
  const start = clock.now();
  const pacer = new Pacer(clock);
  /** In seconds from the start. */
  const sentAt = [];
  const send = (method, url) => pacer.turn({ method, url }).then(() => void sentAt.push((clock.now() - start) / 1000));
  return { clock, pacer, sentAt, send };
}

/** The fewest tokens that a bucket on Azure's side would have been left with. */
function lowestLevel(sentAt, size, perSecond) {
  let [level, last] = [size, 0];
  const levels = sentAt.map((at) => {
    level = Math.min(level + (at - last) * perSecond, size) - 1;
    last = at;
    return level;
  });
  return Math.min(...levels);
}

describe("the pacer", () => {
  it("sends the 900 writes of 300 launches in little over the 70 seconds that the bucket allows", async () => {
    const { clock, sentAt, send } = paced();
    times(300, async (index) => {
      for (const url of [nic(index), vm(index), `${vm(index)}/extensions/billing`]) await send("PUT", url);
    });
    await clock.advance(73_000);
    expect(sentAt).toHaveLength(900);
    expect(lowestLevel(sentAt, 200, 10)).toBeGreaterThan(10);
  });

  it.each([
    ["reads", 600, "GET", (index) => vm(index), 250, 25],
    ["deletes", 400, "DELETE", (index) => vm(index), 200, 10],
    ["writes of NICs", 1600, "PUT", (index) => nic(index), 1000, 1000 / 300],
    ["reads of one VM", 50, "GET", () => vm("a"), 36, 12 / 60],
    ["requests for one VM", 20, "PUT", () => vm("a"), 12, 4 / 60],
    ["polls of one operation", 60, "GET", () => `${GROUP}/Microsoft.Compute/locations/r/operations/1`, 45, 15 / 60],
  ])("keeps %s within their bucket", async (_, count, method, url, size, perSecond) => {
    const { clock, sentAt, send } = paced();
    times(count, (index) => send(method, url(index)));
    await clock.advance(((count - size) / perSecond + 3) * 1000);
    expect(sentAt).toHaveLength(count);
    expect(lowestLevel(sentAt, size, perSecond)).toBeGreaterThanOrEqual(0);
  });

  it("holds back those already in line during a pause, and only those of its kind", async () => {
    const { clock, pacer, sentAt, send } = paced();
    times(500, (index) => send("PUT", vm(index)));
    await clock.advance(1050);
    pacer.pause(WRITE, "arm", 30_000);
    pacer.pause(WRITE, "arm", 1000);
    await pacer.turn({ method: "GET", url: vm("a") });
    await clock.advance(100_000);
    expect(sentAt).toHaveLength(500);
    expect(sentAt.filter((at) => at > 1.05 && at < 31.05)).toEqual([]);
    expect(lowestLevel(sentAt, 200, 10)).toBeGreaterThanOrEqual(0);
  });

  it.each([
    ["its own count", (pacer) => pacer.heard(WRITE, new Map([["x-ms-ratelimit-remaining-subscription-writes", "5"]]))],
    [
      "the subscription's count",
      (pacer) => pacer.heard(WRITE, new Map([["x-ms-ratelimit-remaining-subscription-global-writes", "5"]])),
    ],
    ["a 429 without any count", (pacer) => pacer.pause(WRITE, "arm", 500)],
  ])("does not burst into a bucket that is nearly empty by %s", async (_, learn) => {
    const { clock, pacer, sentAt, send } = paced();
    learn(pacer);
    times(50, (index) => send("PUT", vm(index)));
    await clock.advance(1000);
    expect(sentAt.length).toBeLessThanOrEqual(15);
    await clock.advance(5000);
    expect(sentAt).toHaveLength(50);
  });

  it("goes by its own count when a reply has none", async () => {
    const { clock, pacer, sentAt, send } = paced();
    pacer.heard(WRITE, new Map());
    times(50, (index) => send("PUT", vm(index)));
    await clock.advance(0);
    expect(sentAt).toHaveLength(50);
  });
});
