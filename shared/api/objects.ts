import type * as k8s from "@kubernetes/client-node";
import type * as z from "zod/mini";
import { parseTime } from "../util/clock.ts";
import { isRecord, isTooDeep, parseJson } from "../util/json.ts";
import type { capacityBufferSchema } from "./capacitybuffer.ts";
import { Annotation } from "./names.ts";
import type { nodeClaimSchema } from "./nodeclaim.ts";
import type { nodeClassSchema } from "./nodeclass.ts";
import type { nodeOverlaySchema } from "./nodeoverlay.ts";
import type { nodePoolSchema } from "./nodepool.ts";
import type { nodeRemovalSchema } from "./noderemoval.ts";
import type { Infer } from "./schema.ts";

/** The client library's model of a type, as it is in JSON: times are strings. */
type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

export interface ObjectMeta extends Wire<k8s.V1ObjectMeta> {
  name: string;
}

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: ObjectMeta;
}

export interface CapacityBuffer extends KubeObject, Infer<typeof capacityBufferSchema> {}
export interface NodeClaim extends KubeObject, Infer<typeof nodeClaimSchema> {}
export interface NodeClass extends KubeObject, Infer<typeof nodeClassSchema> {}
export interface NodeOverlay extends KubeObject, Infer<typeof nodeOverlaySchema> {}
export interface NodePool extends KubeObject, Infer<typeof nodePoolSchema> {}
export interface NodeRemoval extends KubeObject, Infer<typeof nodeRemovalSchema> {}

type Stored<Model> = Omit<Wire<Model>, "metadata"> & KubeObject;

export type ConfigMap = Stored<k8s.V1ConfigMap>;
export type CsiNode = Stored<k8s.V1CSINode>;
export type CustomResourceDefinition = Stored<k8s.V1CustomResourceDefinition>;
export type DaemonSet = Stored<k8s.V1DaemonSet>;
export type Deployment = Stored<k8s.V1Deployment>;
export type Event = Stored<k8s.CoreV1Event>;
export type Lease = Stored<k8s.V1Lease>;
export type MutatingWebhookConfiguration = Stored<k8s.V1MutatingWebhookConfiguration>;
export type Namespace = Stored<k8s.V1Namespace>;
export type Node = Stored<k8s.V1Node>;
export type PersistentVolume = Stored<k8s.V1PersistentVolume>;
export type PersistentVolumeClaim = Stored<k8s.V1PersistentVolumeClaim>;
export type Pod = Stored<k8s.V1Pod>;
export type PodSpec = NonNullable<Pod["spec"]>;
export type PodDisruptionBudget = Stored<k8s.V1PodDisruptionBudget>;
export type PodTemplate = Stored<k8s.V1PodTemplate>;
export type ReplicaSet = Stored<k8s.V1ReplicaSet>;
export type StatefulSet = Stored<k8s.V1StatefulSet>;
export type Secret = Stored<k8s.V1Secret>;
export type Service = Stored<k8s.V1Service>;
export type StorageClass = Stored<k8s.V1StorageClass>;
export type VolumeAttachment = Stored<k8s.V1VolumeAttachment>;

/** An object that is yet to be created, and so may have only a `generateName`. */
export type Draft<T> = Omit<T, "metadata"> & { metadata: Partial<ObjectMeta> };

/** A JSON merge patch: null removes a key, and a list is replaced whole. */
export type MergePatch<T> = T extends readonly unknown[]
  ? T
  : T extends object
    ? { [K in keyof T]?: MergePatch<T[K]> | null }
    : T;

export const isDeleting = (object: KubeObject): boolean => object.metadata.deletionTimestamp !== undefined;

export const hasFinalizer = (object: KubeObject, finalizer: string): boolean =>
  object.metadata.finalizers?.includes(finalizer) ?? false;

export const createdAt = (object: KubeObject): number => parseTime(object.metadata.creationTimestamp);

/** NaN unless it is being deleted. */
export const deletedAt = (object: KubeObject): number => parseTime(object.metadata.deletionTimestamp);

export function withoutManagedFields<T extends KubeObject>(object: T): T {
  const { managedFields: _, ...metadata } = object.metadata;
  return { ...object, metadata };
}

/** `name`, or `namespace/name` for a namespaced object. */
export const keyOf = ({ metadata }: KubeObject): string =>
  metadata.namespace ? `${metadata.namespace}/${metadata.name}` : metadata.name;

export const namesOf = (objects: readonly KubeObject[]): string[] => objects.map(({ metadata }) => metadata.name);

/** The owner reference by which Kubernetes deletes a pool's claims, and a claim's Node, along with their owner. */
export const ownedBy = ({ metadata }: KubeObject, kind: "NodePool" | "NodeClaim") => ({
  apiVersion: "karpenter.sh/v1",
  kind,
  name: metadata.name,
  uid: metadata.uid ?? "",
  blockOwnerDeletion: true,
});

/** From a class's parameters or a volume's attributes. Azure's disk drivers take two names for it, in any case. */
export const diskSkuIn = (parameters: Record<string, string> | undefined): string | undefined =>
  Object.entries(parameters ?? {}).find(([name]) => /^(skuName|storageAccountType)$/i.test(name))?.[1];

// Annotations that hold JSON. Whoever may edit the object can write them, so one that cannot be read counts as absent.

/** What Kubernetes allows for all the annotations of an object together. */
const LONGEST_ANNOTATION = 256 * 1024;

export interface Annotated {
  metadata?: { annotations?: Record<string, string> };
}

function parsed(object: Annotated | undefined, key: string): unknown {
  const text = object?.metadata?.annotations?.[key];
  if (text === undefined || text.length > LONGEST_ANNOTATION) return undefined;
  try {
    const value = parseJson(text);
    return isTooDeep(value) ? undefined : value;
  } catch {
    return undefined;
  }
}

export function jsonAnnotation<T>(object: Annotated | undefined, key: string, schema: z.ZodMiniType<T>): T | undefined {
  const value = parsed(object, key);
  return value === undefined ? undefined : schema.safeParse(value).data;
}

/** For a mapping whose fields may be anything. */
export function mappingAnnotation(object: Annotated, key: string): Record<string, unknown> | undefined {
  const value = parsed(object, key);
  return isRecord(value) ? value : undefined;
}

/** The manifest that `kubectl apply` last sent, without defaults. */
export const lastApplied = (object: Annotated) => mappingAnnotation(object, Annotation.lastApplied);
