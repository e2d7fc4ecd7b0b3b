import { findCondition } from "../../../shared/api/conditions.ts";
import type { NodeClaim } from "../../../shared/api/nodeclaim.ts";
import type { NodeClass } from "../../../shared/api/nodeclass.ts";
import { IMAGES_DEGRADED } from "../../../shared/provider/images/class.ts";
import { describeImage, versionsOf } from "../../../shared/provider/images/ids.ts";
import { describePolicy, readPolicy } from "../../../shared/provider/images/policy.ts";
import { type Catalogue, latestOf, WITHDRAWALS, withdrawalOf } from "../../../shared/provider/images/versions.ts";
import { describeWindow, type MaintenanceWindow } from "../../../shared/provider/images/window.ts";
import { messageOf } from "../../../shared/util/errors.ts";
import { azureFlags } from "../../cli/azure.ts";
import { allContextsFlag, defineCommand, outputFlags, snapshotFlag } from "../../cli/command.ts";
import { Galleries } from "../../cli/galleries.ts";
import { imageCatalogues } from "../../cli/image-catalogues.ts";
import { maintenanceWindow } from "../../cli/maintenance-window.ts";
import { classNames } from "../../cli/names.ts";
import { ringsOf } from "../../cli/rings.ts";
import type { Column } from "../../output/table.ts";
import { wrap } from "../../output/text.ts";
import { chooseClasses, nodesOf } from "./cluster.ts";
import { ageColumn, dateOf, timestampOf } from "./dates.ts";
import { poolColumns, ringColumns, summarizePools, summarizeRing } from "./progress.ts";

export default defineCommand({
  usage: "status [classes..]",
  describe: "Show how far each image has come, by class, ring and pool",
  options: (parser) =>
    parser
      .positional("classes", { ...classNames, describe: "AKSNodeClasses; all by default" })
      .options({ ...outputFlags, ...snapshotFlag, ...allContextsFlag, ...azureFlags }),
  examples: [["images status", "Every class: its version, the newest, and what its nodes run"]],
  async run(args, context) {
    const now = context.clock.now();
    const state = await (await context.cluster()).read();
    const classes = chooseClasses(state, args.classes);
    const { mode } = state.ownership;
    const window = await maintenanceWindow(context, mode);
    const galleries = new Galleries(context, args);
    const failures: unknown[] = [];
    const items = await Promise.all(
      classes.map(async (nodeClass) => {
        const catalogues = await imageCatalogues(context, nodeClass, galleries).catch(
          (error) => void failures.push(error),
        );
        const { ring, rings } = ringsOf(state, nodeClass, now);
        return {
          ...toItem(nodeClass, nodesOf(state, nodeClass), catalogues ?? {}, { window, mode }),
          ring: state.isStandalone && state.knows("nodes") ? summarizeRing(ring, rings, window, now) : undefined,
          pools: summarizePools(state, nodeClass, now),
        };
      }),
    );

    await context.print({ items, columns: columns(now), whenEmpty: "The cluster has no AKSNodeClass." });
    if (failures.length > 0)
      context.warn(`showing only what the cluster knows, as Azure cannot be asked: ${messageOf(failures[0])}`);
    if (!state.knows("nodes")) context.warn("you may not list Nodes, so rings and the health of nodes are not shown");
    if (context.isStructured || items.length === 0) return;

    const rings = items.flatMap(({ name, ring }) => (ring ? { name, ...ring } : []));
    const pools = items.flatMap(({ name, pools }) => pools.map((pool) => ({ name, ...pool })));
    const section = <Row>(rows: Row[], of: Column<Row>[]) => {
      if (rows.length === 0 || args.noHeaders) return;
      context.line();
      context.table(rows, of);
    };
    section(
      rings.toSorted((a, b) => (a.position ?? 0) - (b.position ?? 0)),
      ringColumns(now),
    );
    if (!state.isStandalone || args.output === "wide") section(pools, poolColumns(now));

    const say = (text: string) => context.note(wrap(text, context.width, "  "));
    if (window.state !== "open" || window.end) say(`The maintenance window is ${describeWindow(window, now)}.`);
    for (const { name, policy, ring, warnings } of items) {
      const remarks = [policy ? policyRemark(policy) : [], ring?.next?.message ?? [], warnings].flat();
      for (const remark of remarks) say(`${name}: ${remark}`);
    }
  },
});

/** A bare "proved on canary for 2d" would read as news that it has been. */
const policyRemark = (policy: string) =>
  /^(pinned|own)/.test(policy) ? `image policy: ${policy}` : `takes only versions that are ${policy}`;

type Item = ReturnType<typeof toItem>;

function toItem(
  nodeClass: NodeClass,
  nodes: NodeClaim[],
  catalogues: Record<string, Catalogue>,
  { window, mode }: { window: MaintenanceWindow; mode: string },
) {
  const images = (nodeClass.status?.images ?? []).map(({ id }) => {
    const { definition, version = id } = describeImage(id) ?? {};
    const catalogue = new Map(Object.entries(catalogues)).get(definition ?? "");
    return {
      imageDefinition: definition,
      imageID: id,
      version,
      publishedDate: catalogue && dateOf(catalogue, version),
      newest: catalogue && latestOf(catalogue),
      withdrawal: catalogue && withdrawalOf(catalogue, version),
    };
  });
  const policy = describePolicy(readPolicy(nodeClass.metadata.annotations).policy);
  const { version, publishedDate, newest } = images[0] ?? {};
  return {
    name: nodeClass.metadata.name,
    version,
    publishedDate,
    newest,
    policy: policy && (mode === "standalone" ? policy : `${policy}, which only our controller would obey`),
    window:
      window.state === "unknown"
        ? window
        : { ...window, start: timestampOf(window.start), end: timestampOf(window.end) },
    nodes: nodesByVersion(nodes),
    images,
    warnings: warningsOf(nodeClass, images),
  };
}

function nodesByVersion(nodes: NodeClaim[]): Record<string, number> {
  const counts = new Map<string, number>();
  for (const version of nodes.flatMap(({ status }) => versionsOf([{ id: status?.imageID ?? "" }])))
    counts.set(version, (counts.get(version) ?? 0) + 1);
  return Object.fromEntries([...counts].sort().reverse());
}

function warningsOf(
  nodeClass: NodeClass,
  images: { imageDefinition?: string; version: string; withdrawal?: keyof typeof WITHDRAWALS }[],
) {
  const [ready, degraded] = [findCondition(nodeClass, "ImagesReady"), findCondition(nodeClass, IMAGES_DEGRADED)];
  const withdrawn = images.flatMap(({ imageDefinition, version, withdrawal }) =>
    withdrawal ? `${imageDefinition} ${version} ${WITHDRAWALS[withdrawal]}` : [],
  );
  return [
    ...(ready?.status === "True" ? [] : [`images are not ready: ${ready?.message || "nothing has resolved them yet"}`]),
    ...(degraded ? [`since ${degraded.lastTransitionTime}, ${degraded.message}`] : []),
    ...withdrawn.filter((sentence) => !degraded?.message?.includes(sentence)),
  ];
}

const distinct = (values: (string | undefined)[]) => [...new Set(values)].filter(Boolean).join(",");

const columns = (now: number): Column<Item>[] => [
  { header: "CLASS", value: ({ name }) => name },
  {
    header: "IN-STATUS",
    value: ({ images }) => distinct(images.map(({ version }) => version)),
    colour: ({ warnings }) => (warnings.length > 0 ? "yellow" : undefined),
  },
  ageColumn(now),
  { header: "NEWEST", value: ({ images }) => distinct(images.map(({ newest }) => newest)) || "<unknown>" },
  { header: "WINDOW", value: ({ window }) => window.state },
  {
    header: "NODES",
    value: ({ nodes }) =>
      Object.entries(nodes)
        .map(([version, amount]) => `${version}=${amount}`)
        .join(","),
  },
  { header: "POLICY", value: ({ policy }) => policy, wide: true },
];
