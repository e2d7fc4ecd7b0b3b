import type { CustomResourceDefinition } from "../../shared/api/objects.ts";
import { MINUTE } from "../../shared/util/clock.ts";
import { messageOf, UserError } from "../../shared/util/errors.ts";
import type { SandboxContext } from "../runtime/context.ts";

/** Resolves once the API server serves the kind. */
export async function installCrd(
  { kube, clock, signal }: SandboxContext,
  crd: CustomResourceDefinition,
): Promise<void> {
  const { metadata } = await kube.crds.create(crd).catch((error) => {
    throw new UserError(`the API server refused the CRD ${crd.metadata?.name}: ${messageOf(error)}`);
  });
  const deadline = clock.now() + 2 * MINUTE;
  while (!isEstablished(await kube.crds.get(metadata.name))) {
    if (clock.now() > deadline) throw new UserError(`the CRD ${metadata.name} was not established; check its names`);
    await clock.sleep(100, signal);
  }
}

const isEstablished = (crd?: CustomResourceDefinition) =>
  crd?.status?.conditions?.some(({ type, status }) => type === "Established" && status === "True");
