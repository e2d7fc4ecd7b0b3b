import { isTrue } from "../../../shared/api/conditions.ts";
import { Label } from "../../../shared/api/names.ts";
import { isDeleting } from "../../../shared/api/objects.ts";

export const namesOf = (objects): string[] => objects.map((object) => object.metadata?.name ?? object.name);
export const poolOf = (claim): string => claim.metadata.labels[Label.nodePool];
export const isWorking = (claim): boolean => isTrue(claim, "Initialized") && !isDeleting(claim);
