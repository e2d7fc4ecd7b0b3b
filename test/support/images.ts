import { expect } from "vitest";
import { versionsOf } from "../../shared/provider/images/ids.ts";
import { WINDOW_CONFIG_MAP } from "../../shared/provider/images/window.ts";

/** Ways to steer and read a sandbox's node images. */
export function imagesOf(sandbox) {
  const configMaps = () => sandbox.kube.configMaps.in("aks-karpenter");
  const images = {
    /** Newest first. */
    published: async (definition) => (await sandbox.azure.images(definition)).map(({ version }) => version),
    publish: async (options = {}) => (await sandbox.azure.publishImage(options))[0].version,
    inStatus: async (name) => versionsOf((await sandbox.kube.classes.get(name))?.status?.images),
    movesTo: (name, ...versions) => expect.poll(() => images.inStatus(name)).toEqual(versions),
    annotate: (name, annotations) => sandbox.kube.classes.patch(name, { metadata: { annotations } }),

    async ofVm(claim) {
      const vm = (await sandbox.azure.vms()).find(({ name }) => name === `aks-${claim}`);
      const { id, communityGalleryImageId } = vm.properties.storageProfile.imageReference;
      return id ?? communityGalleryImageId;
    },

    /** A window of an hour that starts this long from now. */
    setWindow(startsInMs) {
      const at = (ms) => new Date(Date.now() + startsInMs + ms).toISOString();
      const data = {
        "aksManagedNodeOSUpgradeSchedule-start": at(0),
        "aksManagedNodeOSUpgradeSchedule-end": at(3_600_000),
      };
      return configMaps().apply({ metadata: { name: WINDOW_CONFIG_MAP }, data }, { force: true });
    },
    removeWindow: () => configMaps().delete(WINDOW_CONFIG_MAP),
  };
  return images;
}
