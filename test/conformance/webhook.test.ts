import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { parseJson } from "../../shared/util/json.ts";
import { nodeClaim } from "../support/objects.ts";
import { describeWithReferenceData, referenceData } from "../support/reference-data.ts";
import { useSandbox } from "../support/sandbox.ts";
import { stampOf, VERSION } from "../support/webhook.ts";

const admissibleVectors = (file) =>
  readFileSync(referenceData(file), "utf8")
    .trim()
    .split("\n")
    .map(parseJson)
    .filter(({ admissible }) => admissible);

describeWithReferenceData("the webhook behind upstream's CRDs", () => {
  const sandbox = useSandbox({ controller: false, crds: referenceData("upstream-crds") });

  it("stamps every recorded spec with upstream's hash", async () => {
    const vectors = admissibleVectors("hash-vectors.jsonl");
    expect(vectors.length).toBeGreaterThan(100);
    for (const { name, apiVersion, spec, hash } of vectors) {
      const classes = sandbox.kube.resource({ ...sandbox.kube.classes.spec, apiVersion });
      expect(stampOf(await classes.create({ metadata: { name: "vector" }, spec }, { dryRun: true })), name).toEqual([
        hash,
        "v3",
      ]);
    }
  });
});

describeWithReferenceData("the webhook behind a CRD that serves only v1alpha2", () => {
  const sandbox = useSandbox({ controller: false, crds: referenceData("upstream-crds-2025-05") });

  it("stamps classes and their claims with that release's hash", async () => {
    const vectors = admissibleVectors("hash-vectors-older.jsonl").filter(({ release }) => release === "main-2025-05");
    expect(vectors.length).toBeGreaterThan(0);
    const classes = sandbox.kube.resource({ ...sandbox.kube.classes.spec, apiVersion: "karpenter.azure.com/v1alpha2" });
    for (const [index, { name, spec, hash }] of vectors.entries()) {
      await classes.create({ metadata: { name: `c${index}`, annotations: { [VERSION]: "v2" } }, spec });
      expect(stampOf(await sandbox.kube.claims.create(nodeClaim(`n${index}`, `c${index}`))), name).toEqual([
        hash,
        "v2",
      ]);
    }
  });
});
