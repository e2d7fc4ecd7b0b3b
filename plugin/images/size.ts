import type { Arm } from "../../shared/azure/arm.ts";
import { sameId } from "../../shared/azure/ids.ts";
import { UserError } from "../../shared/errors.ts";
import type { VmSize } from "../../shared/instance-types/sizes.ts";
import { suggestion } from "../suggest.ts";

export async function findSize(arm: Arm, name: string): Promise<VmSize> {
  const { loadCatalogue } = await import("../../shared/instance-types/provider.ts");
  const { sizes, excluded } = await loadCatalogue(arm);
  const size = sizes.find((candidate) => sameId(candidate.name, name));
  if (size) return size;
  const exclusion = excluded.find((candidate) => sameId(candidate.name, name));
  if (exclusion) throw new UserError(`${exclusion.name} ${exclusion.reason}; choose another size`);
  const meant = suggestion(
    name,
    sizes.map((candidate) => candidate.name),
  );
  const nextStep = meant ? `did you mean ${meant}?` : '"instance-types" lists them';
  throw new UserError(`${arm.location} has no VM size "${name}"; ${nextStep}`);
}
