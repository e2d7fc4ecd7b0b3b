import type { Arm } from "../../../shared/azure/arm.ts";
import { sameId } from "../../../shared/azure/ids.ts";
import type { VmSize } from "../../../shared/provider/instance-types/sizes.ts";
import { UserError } from "../../../shared/util/errors.ts";
import { suggestion } from "../../../shared/util/suggest.ts";

export async function findSize(arm: Arm, name: string): Promise<VmSize> {
  const { loadCatalogue } = await import("../../../shared/provider/instance-types/provider.ts");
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
