import { ensureBinaries } from "../../sandbox/binaries/ensure.ts";
import { installer } from "./global-setup.ts";

/** The paths of the control plane's programs. Under vitest also `kubelet` and `helm`, where they could be installed. */
export const installedBinaries = async () =>
  process.env.SANDBOX_BINARIES ? JSON.parse(process.env.SANDBOX_BINARIES) : await ensureBinaries(installer);
