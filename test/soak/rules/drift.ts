// The truth here is what Azure built and what the admin asked for. No hash is consulted.
import { findCondition, isTrue } from "../../../shared/api/conditions.ts";
import { imageHistoryOf } from "../../../shared/provider/images/history.ts";
import { sightings } from "../history.ts";
import { isInRing, versionOf } from "../releases.ts";
import { REVISION_LABEL } from "../scene.ts";
import { isWorking, poolOf } from "./objects.ts";

const isBuiltAsWished = (claim, diskGB: number | undefined, wish) =>
  diskGB === wish.diskGB && claim.metadata.labels[REVISION_LABEL] === String(wish.revision);

/** At no moment. */
export function* noFalseDrift({ claimHistory, classHistory, wishes, disks, releases }) {
  const taken = sightings(classHistory).flatMap(({ object }) => imageHistoryOf(object).versions);
  const markedBad = new Set(taken.filter(({ bad }) => bad).map(({ version }) => version));
  const hasOldImage = (claim, at: number) => {
    const version = versionOf(claim.status.imageID);
    const isNewest = version === releases.findLast((each) => each.at <= at).version;
    return isInRing(poolOf(claim)) && (!isNewest || markedBad.has(version));
  };
  for (const { at, object: claim } of sightings(claimHistory)) {
    const { name } = claim.metadata;
    const wish = wishes[poolOf(claim)].findLast((each) => each.at <= at);
    if (isTrue(claim, "Drifted") && isBuiltAsWished(claim, disks[`aks-${name}`], wish) && !hasOldImage(claim, at)) {
      yield `claim ${name} was up to date, and marked ${findCondition(claim, "Drifted").reason}`;
    }
  }
}

/** In the end. */
export function* noLostDrift({ claims, vms, wishes, pools }) {
  for (const claim of claims.filter(isWorking)) {
    const { name } = claim.metadata;
    const vm = vms.find((vm) => vm.name === `aks-${name}`);
    if (!vm) continue;
    const wish = wishes[poolOf(claim)].at(-1);
    if (vm.tags.edit !== wish.tag)
      yield `the VM of claim ${name} has the tags of edit ${vm.tags.edit}, not ${wish.tag}`;
    if (isBuiltAsWished(claim, vm.properties.storageProfile.osDisk.diskSizeGB, wish)) continue;
    if (!isTrue(claim, "Drifted")) yield `claim ${name} is out of date, and not marked as drifted`;
    else if (pools[poolOf(claim)].budget > 0) yield `claim ${name} is drifted, and was not replaced`;
  }
}
