import { NOW } from "./cluster.ts";

/** A snapshot of a cluster in memory, taken without Azure. */
export const snapshotOf = (state, content = {}) => ({
  takenAt: new Date(NOW).toISOString(),
  context: "prod",
  writtenBy: "0.0.0",
  content: {
    ownership: state.ownership,
    serverVersion: "1.34.3",
    defaultNamespace: "default",
    maintenanceWindow: { state: "open" },
    crds: [],
    sizes: { problem: "there is no login" },
    images: [],
    objects: state.lists,
    ...content,
  },
});
