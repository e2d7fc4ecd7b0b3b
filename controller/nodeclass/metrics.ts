import { Gauge } from "prom-client";
import { imageHistoryOf } from "../../shared/provider/images/history.ts";
import { badVersions } from "../../shared/provider/images/staging.ts";
import type { ControllerContext } from "../runtime/context.ts";

/** Gauges of every class, worked out from the cache at each scrape. */
export function exportClassMetrics({ caches, metrics }: ControllerContext): void {
  new Gauge({
    name: "aks_karpenter_nodeclasses_image_marked_bad",
    help: "1 for an image version that a class has marked bad, until it has taken a newer one",
    labelNames: ["nodeclass", "version"],
    registers: [metrics],
    collect() {
      this.reset();
      for (const nodeClass of caches.classes.list()) {
        for (const { version } of badVersions({ nodeClass, history: imageHistoryOf(nodeClass) })) {
          this.set({ nodeclass: nodeClass.metadata.name, version }, 1);
        }
      }
    },
  });
}
