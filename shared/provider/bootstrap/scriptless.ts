import { UserError } from "../../util/errors.ts";
import type { Bootstrapper } from "./bootstrapper.ts";
import { encodeCustomData } from "./custom-data.ts";
import type { GpuDriverOverrides } from "./gpu-drivers.ts";
import { bootScript } from "./script.ts";
import { unsupportedFields } from "./unsupported.ts";
import { bootstrapVariables } from "./variables.ts";

/** The mode `aksscriptless`: all that a node needs is in its custom data, which we write. */
export const scriptlessBootstrapper = (gpuDrivers: GpuDriverOverrides = {}): Bootstrapper => ({
  async bootstrap(node) {
    const ignored = unsupportedFields(node.nodeClass.spec, "aksscriptless");
    if (ignored.length > 0) throw new UserError(`the mode aksscriptless cannot honour ${ignored.join(", ")}`);
    return { customData: encodeCustomData(Buffer.from(bootScript(bootstrapVariables(node, gpuDrivers)))) };
  },
});
