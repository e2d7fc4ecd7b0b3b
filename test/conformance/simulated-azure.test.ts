import { readFileSync } from "node:fs";
import { expect, it, onTestFinished } from "vitest";
import { startAzure } from "../support/azure.ts";
import { describeWithReferenceData, referenceData } from "../support/reference-data.ts";
import { AT_ONCE, launch } from "../unit/sandbox/azure/requests.ts";

const recording = (name) => JSON.parse(readFileSync(referenceData(`azure/${name}.json`), "utf8"));

async function start(options) {
  const azure = await startAzure({ timings: AT_ONCE, ...options });
  onTestFinished(azure.close);
  const skus = await azure.rest("GET", `/subscriptions/${azure.subscriptionId}/providers/Microsoft.Compute/skus`);
  const prices = await azure.rest("GET", azure.settings.PRICES_URL, { token: false });
  return { azure, skus: skus.body.value, prices: prices.body.Items };
}

describeWithReferenceData("the simulated Azure with recorded replies", () => {
  it("serves them unchanged, moves to their region and launches their sizes", async () => {
    const recorded = { skus: recording("skus-southcentralus"), prices: recording("prices-southcentralus") };
    const { azure, skus, prices } = await start(recorded);
    expect(azure.location).toBe("southcentralus");
    expect([skus, prices]).toEqual([recorded.skus.value, recorded.prices.Items]);
    expect((await launch(azure, { size: "Standard_D128ds_v6", zones: ["3"] })).provisioningState).toBe("Succeeded");
  });

  it("takes the sizes of a recording from before Arm for x64, and invents no prices", async () => {
    const { azure, skus, prices } = await start({ skus: recording("skus-eastus") });
    const x64 = skus.filter(({ capabilities }) => capabilities?.some(({ value }) => value === "x64"));
    expect([azure.location, skus.length, x64.length, prices]).toEqual(["eastus", 436, 377, []]);
    await expect(launch(azure, { size: "Standard_DS2_v2_Promo" })).rejects.toMatchObject({ code: "SkuNotAvailable" });
  });
});
