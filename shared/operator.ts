import type { Registry } from "prom-client";
import { Arm } from "./azure/arm.ts";
import { cloudOf } from "./azure/cloud.ts";
import { createCredential } from "./azure/credential.ts";
import type { Clock } from "./clock.ts";
import { ImageProvider } from "./images/provider.ts";
import type { KubeClient } from "./kube/client.ts";
import { Machines } from "./launch/machines.ts";
import type { Logger } from "./log.ts";
import type { OperatorSettings } from "./operator-settings.ts";
import { userAgent } from "./version.ts";

export interface OperatorOptions {
  settings: OperatorSettings;
  /** The managed cluster. */
  kube: KubeClient;
  /** The cluster that this process runs in. It is another one only where AKS hosts the controller. */
  inClusterKube: KubeClient;
  clock: Clock;
  log: Logger;
  metrics?: Registry;
  env?: NodeJS.ProcessEnv;
  /** Called just before any write is sent to Azure. It throws to stop it. */
  beforeWrite?: () => void;
}

export interface Operator {
  settings: OperatorSettings;
  arm: Arm;
  inClusterKube: KubeClient;
  images: ImageProvider;
  machines: Machines;
  /** Keeps sizes, prices and quotas fresh until `signal` aborts. */
  run(signal: AbortSignal): Promise<void>;
}

/** The one place where settings become providers. It writes nothing. */
export async function createOperator(options: OperatorOptions): Promise<Operator> {
  const { settings, inClusterKube, clock, log, beforeWrite } = options;
  const { subscriptionId, location, useSharedGallery, sharedGallerySubscriptionId } = settings;
  const arm = new Arm({
    cloud: cloudOf(settings),
    credential: createCredential(settings),
    subscriptionId,
    location,
    userAgent: userAgent("controller"),
    auxiliaryTokenUrl: useSharedGallery ? settings.auxiliaryTokenUrl : undefined,
    clock,
    log,
    beforeWrite,
  });
  const source =
    useSharedGallery && sharedGallerySubscriptionId
      ? ({ kind: "shared", subscriptionId: sharedGallerySubscriptionId } as const)
      : ({ kind: "community" } as const);
  const images = new ImageProvider({ arm, source, clock, log });
  return { settings, arm, inClusterKube, images, machines: new Machines(arm, settings, log), run: async () => {} };
}
