import { Label, ours } from "../../api/names.ts";
import type { NodeImage } from "../../api/nodeclass.ts";
import {
  definitionsFor,
  effectiveOs,
  findDefinition,
  type ImageDefinition,
  type ImageSpec,
  OLDEST_KUBERNETES,
} from "./definitions.ts";
import { describeImage } from "./ids.ts";

/** An entry of a class's `status.images`. */
export type StatusImage = NodeImage;

/** Upstream has no label for it. Only an admin's own image is ever limited to one kind. */
const DISK_CONTROLLER = ours("disk-controller");
const DISK_CONTROLLERS = ["SCSI", "NVMe"];

/** What a VM size can boot. Generations are Hyper-V's: "1", "2" or both. */
interface Bootable {
  arch: string;
  generations: readonly string[];
  diskControllers?: readonly string[];
}

export type Hardware = Pick<ImageDefinition, "arch" | "generation"> & { onlyDiskController?: string };

export const statusImage = (id: string, { arch, generation, onlyDiskController }: Hardware) => ({
  id,
  requirements: [
    { key: Label.arch, operator: "In" as const, values: [arch] },
    { key: Label.hyperVGeneration, operator: "In" as const, values: [generation] },
    ...(onlyDiskController ? [{ key: DISK_CONTROLLER, operator: "In" as const, values: [onlyDiskController] }] : []),
  ],
});

/** From Azure's list, such as "SCSI, NVMe". An image or a size that names none has SCSI. */
export function diskControllersIn(list = ""): string[] {
  const named = DISK_CONTROLLERS.filter((controller) => list.toLowerCase().includes(controller.toLowerCase()));
  return named.length > 0 ? named : ["SCSI"];
}

function canBoot({ arch, generations, diskControllers }: Bootable, { requirements }: StatusImage): boolean {
  const offered: Record<string, readonly string[]> = {
    [Label.arch]: [arch],
    [Label.hyperVGeneration]: generations,
    [DISK_CONTROLLER]: diskControllers ?? DISK_CONTROLLERS,
  };
  return requirements.every(({ key, values }) => values?.some((value) => offered[key]?.includes(value)));
}

/** The first image that the size can boot, so generation 2 where it has both. */
export const imageFor = <Image extends StatusImage>(images: readonly Image[] | undefined, size: Bootable) =>
  images?.find((image) => canBoot(size, image));

/** The operating system of a class's new nodes. After an upgrade, a follower keeps the earlier one until the next has passed. */
export function osOf(spec: ImageSpec | undefined, kubernetesVersion: string, images: readonly StatusImage[] = []) {
  const earlier = effectiveOs(spec, OLDEST_KUBERNETES);
  const isOnEarlier = findDefinition(describeImage(images[0]?.id ?? "")?.definition ?? "")?.os === earlier;
  return isOnEarlier ? earlier : effectiveOs(spec, kubernetesVersion);
}

/** An admin's own image is bootstrapped as the AKS image that it stands in for. */
export function distroOf(image: StatusImage, spec: ImageSpec | undefined, kubernetesVersion: string) {
  const standsInFor = ({ arch, generation }: ImageDefinition) => canBoot({ arch, generations: [generation] }, image);
  return describeImage(image.id)?.distro ?? definitionsFor(spec, kubernetesVersion).find(standsInFor)?.distro;
}
