import { expect } from "vitest";

const apiVersion = "admissionregistration.k8s.io/v1";

/** Makes the API server refuse every update of one claim. Resolves to a function that ends the refusal. */
export async function refuseWritesTo({ kube }, claimName) {
  const metadata = { name: `refuse-${claimName}` };
  const policies = kube.resource({
    apiVersion,
    kind: "ValidatingAdmissionPolicy",
    plural: "validatingadmissionpolicies",
  });
  const bindings = kube.resource({
    apiVersion,
    kind: "ValidatingAdmissionPolicyBinding",
    plural: "validatingadmissionpolicybindings",
  });
  const rule = { apiGroups: ["karpenter.sh"], apiVersions: ["*"], resources: ["nodeclaims"], operations: ["UPDATE"] };
  await policies.create({
    metadata,
    spec: {
      matchConstraints: { resourceRules: [{ ...rule, resourceNames: [claimName] }] },
      validations: [{ expression: "false", message: "frozen by policy" }],
    },
  });
  await bindings.create({ metadata, spec: { policyName: metadata.name, validationActions: ["Deny"] } });

  const probe = () =>
    kube.claims
      .patch(claimName, { metadata: { labels: { probe: "" } } }, { dryRun: true })
      .then(() => "written", String);
  await expect.poll(probe).toContain("frozen by policy");
  return async () => {
    await bindings.delete(metadata.name);
    await expect.poll(probe).toBe("written");
  };
}
