import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { readInputs } from "../../../plugin/sandbox/inputs.ts";
import { ROOT, scratchFolder } from "../../support/run.ts";

function inputsWith(text) {
  const crds = scratchFolder();
  writeFileSync(join(crds, "crds.yaml"), text);
  return readInputs({ dist: join(ROOT, "dist"), crds });
}

it("takes the given CRDs, and ours for the kinds that they lack", async () => {
  const { crds } = await inputsWith("kind: CustomResourceDefinition\nmetadata: {name: nodepools.karpenter.sh}\n");
  expect(crds.map(({ metadata, spec }) => [metadata.name, spec?.names.kind])).toEqual([
    ["nodepools.karpenter.sh", undefined],
    ["aksnodeclasses.karpenter.azure.com", "AKSNodeClass"],
    ["nodeclaims.karpenter.sh", "NodeClaim"],
  ]);
});

it("refuses a folder without any CRD", async () => {
  await expect(inputsWith("kind: ConfigMap\n")).rejects.toThrow("holds no CustomResourceDefinition");
});
