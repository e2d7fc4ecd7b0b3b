import { plainClassHash } from "./plain-hash.ts";
import { HASH, stamp, stampOf, VERSION } from "./webhook.ts";

const MOST_ROUNDS = 5;

const hasDrifted = (claim) => claim.status?.conditions?.some(({ type }) => type === "Drifted") ?? false;

/** Static drift, which compares annotations and recomputes nothing. */
export function stampsShowDrift(nodeClass, claim) {
  const [[classHash, classVersion], [claimHash, claimVersion]] = [stampOf(nodeClass), stampOf(claim)];
  return Boolean(classHash && claimHash && classVersion) && classVersion === claimVersion && classHash !== claimHash;
}

/** Writes or removes a claim's Drifted condition. Whether it had to. */
export async function markDrifted(kube, claim, isDrifted) {
  if (isDrifted === hasDrifted(claim)) return false;
  const drifted = { type: "Drifted", status: "True", reason: "NodeClassDrift", message: "" };
  const conditions = isDrifted ? [{ ...drifted, lastTransitionTime: "2026-01-01T00:00:00Z" }] : [];
  await kube.claims.patchStatus(claim.metadata.name, { status: { conditions } });
  return true;
}

/**
 * A stand-in for upstream Karpenter's hash controller, launch and static drift, for one class.
 * It acts only in `settle`, and looks for drift before it repairs a hash: the order in which a wrong one does harm.
 */
export function upstreamKarpenter(kube, className, { version, hash = (spec) => plainClassHash(spec, version) }) {
  const asKarpenter = { fieldManager: "karpenter" };
  const annotate = (resource, { metadata }, annotations) =>
    resource.patch(metadata.name, { metadata: { annotations } }, asKarpenter);
  const everDrifted = new Set();

  async function drift(nodeClass, claims) {
    let writes = 0;
    for (const claim of claims.filter(({ status }) => status?.providerID)) {
      const isDrifted = stampsShowDrift(nodeClass, claim);
      if (isDrifted) everDrifted.add(claim.metadata.name);
      if (await markDrifted(kube, claim, isDrifted)) writes++;
    }
    return writes;
  }

  async function rehash(nodeClass, claims) {
    const [storedHash, storedVersion] = stampOf(nodeClass);
    const ownHash = hash(nodeClass.spec);
    if (storedHash === ownHash && storedVersion === version) return 0;
    const behind = storedVersion === version ? [] : claims.filter((claim) => stampOf(claim)[1] !== version);
    for (const claim of behind) {
      await annotate(kube.claims, claim, { [VERSION]: version, ...(!hasDrifted(claim) && { [HASH]: ownHash }) });
    }
    await annotate(kube.classes, nodeClass, stamp(ownHash, version));
    return behind.length + 1;
  }

  async function launch(nodeClass, claims) {
    const waiting = claims.filter(({ status }) => !status?.providerID);
    for (const claim of waiting) {
      await annotate(kube.claims, claim, stamp(hash(nodeClass.spec), version));
      await kube.claims.patchStatus(claim.metadata.name, { status: { providerID: `azure:///${claim.metadata.name}` } });
    }
    return waiting.length;
  }

  async function read() {
    const [nodeClass, claims] = await Promise.all([kube.classes.get(className), kube.claims.list()]);
    return [nodeClass, claims.filter(({ spec }) => spec.nodeClassRef.name === className)];
  }

  return {
    /** The claims that it would have begun to replace, at any time. */
    everDrifted,
    /** Works until a whole round writes nothing, and gives the names of the drifted claims. */
    async settle() {
      for (let round = 0; round < MOST_ROUNDS; round++) {
        let state = await read();
        let writes = 0;
        for (const step of [drift, rehash, launch]) {
          const written = await step(...state);
          if (written > 0) state = await read();
          writes += written;
        }
        if (writes === 0) return state[1].filter(hasDrifted).map(({ metadata }) => metadata.name);
      }
      throw new Error(`writes to ${className} and its claims do not settle`);
    },
  };
}

/** The sign by which an upstream with leader election shows itself. */
export const upstreamLease = (renewedAt = Date.now()) => ({
  metadata: { name: "karpenter-leader-election" },
  spec: { leaseDurationSeconds: 15, renewTime: new Date(renewedAt).toISOString().replace("Z", "000Z") },
});
