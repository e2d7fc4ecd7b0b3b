import { findCondition } from "../../../shared/api/conditions.ts";
import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import type { NodeClass } from "../../../shared/api/nodeclass.ts";
import type { KubeClient } from "../../../shared/kube/client.ts";
import type { StatusImage } from "../../../shared/provider/images/choose.ts";
import { IMAGES_DEGRADED, requestFor } from "../../../shared/provider/images/class.ts";
import { versionsOf } from "../../../shared/provider/images/ids.ts";
import { ImageAnnotation } from "../../../shared/provider/images/policy.ts";
import { resolveImages } from "../../../shared/provider/images/resolve.ts";
import { describeWindow } from "../../../shared/provider/images/window.ts";
import { whoManages } from "../../../shared/state/ownership.ts";
import { messageOf, Refusal, UserError } from "../../../shared/util/errors.ts";
import { count } from "../../../shared/util/words.ts";
import { azureFlags } from "../../cli/azure.ts";
import { dryRunFlag, outputFlags, yesFlag } from "../../cli/command.ts";
import { type Context, durationFlag } from "../../cli/context.ts";
import { wrap } from "../../output/text.ts";
import { findWindow, readClasses, readNodes } from "./cluster.ts";
import { describeEffects, type Effect, effectColumns, effectOf } from "./effect.ts";
import { Galleries, type GalleryArgs } from "./galleries.ts";

const POLL_MS = 250;

export const changeFlags = {
  ...dryRunFlag,
  ...yesFlag,
  timeout: {
    type: "string",
    requiresArg: true,
    default: "60s",
    describe: "How long to wait for the controller; 0 not at all",
  },
  ...outputFlags,
  ...azureFlags,
} as const;

type Annotations = Record<string, string | undefined>;

/** One of the commands that steer a class's images through its annotations. */
interface ImageChange {
  /** Completes "cannot ...". */
  action: string;
  /** All classes when empty. */
  names: readonly string[];
  annotate(nodeClass: NodeClass): Annotations;
  /** Checks the outcome beforehand. A change with such a check is not made without an Azure login. */
  check?(images: readonly StatusImage[], nodes: readonly NodeClaim[]): void;
}

/** Previews the change with the controller's own planner, asks, makes it, and waits until the controller has acted. */
export async function changeImages(
  context: Context,
  args: GalleryArgs & { dryRun: boolean; timeout: string },
  change: ImageChange,
): Promise<void> {
  const timeoutMs = durationFlag("timeout", args.timeout);
  const kube = await context.kube();
  await requireStandalone(kube, context.clock.now(), change.action);
  const classes = await readSteerable(kube, change.names);
  const effects = await preview(context, new Galleries(context, args), classes, change);
  await context.print({ items: effects, columns: effectColumns, whenEmpty: "The cluster has no AKSNodeClass." });
  for (const sentence of describeEffects(effects)) context.note(wrap(sentence, context.width));
  if (args.dryRun) return context.note("Dry run: nothing was changed.");
  if (effects.some(({ outdates, nodes }) => (outdates ?? nodes) > 0)) await context.confirm("Go ahead?");

  const request = `${change.names.length > 0 ? "class" : "all"} ${new Date(context.clock.now()).toISOString()}`;
  for (const nodeClass of classes) {
    const changes = Object.entries({ ...change.annotate(nodeClass), [ImageAnnotation.refresh]: request });
    const annotations = Object.fromEntries(changes.map(([key, value]) => [key, value ?? null]));
    await kube.classes.patch(nodeClass.metadata.name, { metadata: { annotations } });
  }
  if (timeoutMs > 0 && classes.length > 0) await awaitController(context, classes, timeoutMs);
}

async function requireStandalone(kube: KubeClient, now: number, action: string): Promise<void> {
  const { mode, reason } = await whoManages(kube, now);
  if (mode === "standalone") return;
  const lines = [
    `Cannot ${action}, because ${reason}.`,
    "That Karpenter alone decides a class's images: pinning is not possible there.",
    'To hold the nodes you have, run "kubectl aks-karpenter freeze"; "unfreeze"',
    "undoes it. Nodes that are added meanwhile still get the new image.",
  ];
  throw new Refusal(lines.join("\n"));
}

async function readSteerable(kube: KubeClient, names: readonly string[]): Promise<NodeClass[]> {
  const classes = await readClasses(kube, names);
  const leaving = classes.find(({ metadata }) => metadata.deletionTimestamp);
  if (leaving && names.length > 0)
    throw new UserError(`${leaving.metadata.name} is being deleted, so its images no longer move`);
  return classes.filter(({ metadata }) => !metadata.deletionTimestamp);
}

async function preview(
  context: Context,
  galleries: Galleries,
  classes: NodeClass[],
  change: ImageChange,
): Promise<Effect[]> {
  const kube = await context.kube();
  const now = context.clock.now();
  const [nodesOf, window] = await Promise.all([readNodes(kube), findWindow(kube, "standalone", now)]);
  const inUse = classes.flatMap(({ status }) => status?.images ?? []);
  const warnings = new Set<string>();

  const effects = classes.map(async (nodeClass) => {
    const request = { ...requestFor(nodeClass, window, now, change.annotate(nodeClass)), refresh: true };
    request.kubernetesVersion ||= await kube.serverVersion();
    const plan = await galleries
      .providerFor(inUse)
      .then((provider) => resolveImages(provider, request))
      .catch((error) => {
        if (change.check)
          throw new UserError(`cannot ${change.action} without checking with Azure: ${messageOf(error)}`);
        warnings.add(`cannot tell which images will follow: ${messageOf(error)}`);
      });
    const { name } = nodeClass.metadata;
    if (plan?.refusal && change.check) throw new UserError(`cannot ${change.action}: ${plan.refusal.message}`);
    if (plan) change.check?.(plan.images, nodesOf(nodeClass));
    if (plan?.refusal) warnings.add(`${name} will launch no nodes: ${plan.refusal.message}`);
    for (const { message } of plan?.warnings ?? []) warnings.add(`${name}: ${message}`);
    return effectOf(nodeClass, nodesOf(nodeClass), plan || undefined);
  });
  const settled = await Promise.all(effects);
  if (window.state !== "open" && !change.check)
    warnings.add(`the maintenance window is ${describeWindow(window, now)}, so newer images wait for the next one`);
  for (const warning of warnings) context.warn(warning);
  return settled;
}

async function awaitController(context: Context, classes: NodeClass[], timeoutMs: number): Promise<void> {
  const { clock } = context;
  const kube = await context.kube();
  const names = new Set(classes.map(({ metadata }) => metadata.name));
  const deadline = clock.now() + timeoutMs;
  for (;;) {
    const current = (await kube.classes.list()).filter(
      ({ metadata }) => names.has(metadata.name) && !metadata.deletionTimestamp,
    );
    const waiting = current.filter(({ metadata }) => metadata.annotations?.[ImageAnnotation.refresh]);
    if (!waiting[0]) return reportOutcome(context, current);
    if (clock.now() >= deadline) {
      const why = findCondition(waiting[0], IMAGES_DEGRADED)?.message ?? "the controller has not answered";
      throw new Refusal(
        `${waiting[0].metadata.name}: ${why}. The request stays on the class and takes effect when it can.`,
      );
    }
    context.progress(`Waiting for the controller (${count(waiting.length, "class", "classes")})`);
    await clock.sleep(POLL_MS);
  }
}

function reportOutcome(context: Context, classes: NodeClass[]): void {
  const problems: string[] = [];
  for (const nodeClass of classes) {
    const { name } = nodeClass.metadata;
    const ready = findCondition(nodeClass, "ImagesReady");
    if (ready?.status === "True") context.note(`${name} is on ${versionsOf(nodeClass.status?.images).join(", ")}.`);
    else problems.push(`${name} launches no nodes until this is mended: ${ready?.message}`);
  }
  if (problems.length > 0) throw new Refusal(problems.join("\n"));
}
