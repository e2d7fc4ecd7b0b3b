import pMap from "p-map";
import { isTrue } from "../../../shared/api/conditions.ts";
import { Annotation } from "../../../shared/api/names.ts";
import { waitUntil } from "../../soak/patience.ts";
import { startSandbox } from "../../support/start-sandbox.ts";
import { atFullSize, POOL, typicalClass, typicalPool } from "./samples.ts";

export type Cluster = Awaited<ReturnType<typeof startCluster>>;

/**
 * A sandbox with one pool of `size` nodes, each with its claim, Node, VM and NIC. Azure's rate limits would make half
 * an hour of launching 5,000, so the controller launches one and the rest are copies of it.
 */
export async function startCluster(size: number, progress: (text: string) => void) {
  progress(`  filling a sandbox with ${size} nodes`);
  const sandbox = await startSandbox();
  const model = await launchModel(sandbox);
  await sandbox.stop("controller");
  const names = Array.from({ length: size - 1 }, (_, at) => `${POOL}-${String(at).padStart(5, "0")}`);
  await pMap(names, (name) => addCopy(sandbox, model, name), { concurrency: 32 });
  await sandbox.kube.pools.patch(POOL, { spec: { replicas: size } });
  progress("  filled");

  return {
    ...sandbox,
    size,
    model,
    claimNames: [model.claim.metadata.name, ...names],
    pidOf: async (program) => (await sandbox.status()).find(({ name }) => name === program).pid,
  };
}

async function launchModel({ apply, kube, azure }) {
  await apply([typicalClass(), typicalPool(1)]);
  await waitUntil("the first node is ready", async () => {
    const [claim] = await kube.claims.list();
    return isTrue(claim, "Ready") && claim.metadata.annotations[Annotation.inPlaceUpdateHash];
  });
  const [[claim], [node], [vm]] = await Promise.all([kube.claims.list(), kube.nodes.list(), azure.vms()]);
  return { claim, node: atFullSize(node), vm };
}

async function addCopy({ kube, azure }, model, name: string): Promise<void> {
  const { claim, node, vm } = JSON.parse(JSON.stringify(model).replaceAll(model.claim.metadata.name, name));
  await azure.plant({ kind: "vm", name: vm.name, tags: vm.tags });
  const created = await kube.claims.create(asNew(claim));
  await kube.claims.patchStatus(name, { status: claim.status });
  node.metadata.ownerReferences[0].uid = created.metadata.uid;
  await kube.nodes.create(asNew(node));
}

function asNew({ metadata, ...rest }) {
  const { uid: _uid, resourceVersion: _version, managedFields: _fields, ...own } = metadata;
  return { ...rest, metadata: own };
}
