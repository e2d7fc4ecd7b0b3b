import { testMainPath } from "../e2e/main-path.suite.ts";
import { describeWithReferenceData, referenceData } from "../support/reference-data.ts";

describeWithReferenceData("the main path with upstream's CRDs and Azure's recorded sizes and prices", () =>
  testMainPath({
    flags: [
      ...["--crds", referenceData("upstream-crds")],
      ...["--skus", referenceData("azure/skus-southcentralus.json")],
      ...["--prices", referenceData("azure/prices-southcentralus.json")],
      // The other main-path test has them, so this one also shows that nodes join without.
      "--no-workloads",
    ],
  }),
);
