import * as z from "zod";
import { UserError } from "../../shared/util/errors.ts";
import { ArmError } from "./arm-error.ts";
import { type Call, IN_SUBSCRIPTION, page, type Route, type World } from "./route.ts";
import { CaseInsensitiveMap, same } from "./subscription.ts";

const names = z.array(z.string()).nullish();
const capabilities = z.array(z.looseObject({ name: z.string(), value: z.string() })).nullish();

const sku = z.looseObject({
  resourceType: z.string(),
  name: z.string(),
  family: z.string().nullish(),
  locations: z.array(z.string()),
  locationInfo: z
    .array(
      z.looseObject({ zones: names, zoneDetails: z.array(z.looseObject({ Name: names, capabilities })).nullish() }),
    )
    .nullish(),
  capabilities,
  restrictions: z
    .array(z.looseObject({ type: z.string(), restrictionInfo: z.looseObject({ zones: names }).nullish() }))
    .nullish(),
});
type Sku = z.infer<typeof sku>;

const isSize = (row: Sku) => row.resourceType === "virtualMachines";

export function parseRecording<Body>(what: string, schema: z.ZodType<Body>, recording: unknown): Body {
  const result = schema.safeParse(recording);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new UserError(`the recording is not a ${what} reply: ${issue?.path.join(".") || "body"}: ${issue?.message}`);
}

/** The rows of a Resource SKUs reply, and the region of its sizes. */
export function readSkus(recording: unknown): { rows: Sku[]; region: string } {
  const rows = parseRecording("Resource SKUs", z.object({ value: z.array(sku) }), recording).value;
  const sizes = rows.filter(isSize);
  const region = sizes[0]?.locations[0]?.toLowerCase();
  if (!region) throw new UserError("the recorded Resource SKUs reply holds no VM size with a location");
  // Azure began to name the architecture when it got Arm sizes, so an older recording holds only x64 ones.
  if (sizes.every((row) => new Size(row).text("CpuArchitectureType") === undefined)) {
    for (const row of sizes) row.capabilities?.push({ name: "CpuArchitectureType", value: "x64" });
  }
  return { rows, region };
}

/** What Compute knows about a size when it judges a request. */
export class Size {
  constructor(private readonly row: Sku) {}

  get name(): string {
    return this.row.name;
  }
  get family(): string {
    return this.row.family ?? this.row.name;
  }
  get vCPUs(): number {
    return this.number("vCPUs");
  }
  get architecture(): string {
    return this.text("CpuArchitectureType") ?? "x64";
  }

  text = (name: string): string | undefined => this.row.capabilities?.find((found) => found.name === name)?.value;
  number = (name: string): number => Number(this.text(name)) || 0;
  can = (name: string): boolean => same(this.text(name), "True");

  /** No zone means a regional VM. */
  isOfferedIn(zone: string | undefined): boolean {
    const barred = this.row.restrictions?.some(
      ({ type, restrictionInfo }) => type === "Location" || (zone && restrictionInfo?.zones?.includes(zone)),
    );
    return !barred && (!zone || Boolean(this.row.locationInfo?.[0]?.zones?.includes(zone)));
  }

  hasUltraSsdIn(zone: string | undefined): boolean {
    if (!zone) return this.can("UltraSSDAvailable");
    return (this.row.locationInfo?.[0]?.zoneDetails ?? [])
      .filter(({ Name }) => Name?.includes(zone))
      .flatMap((details) => details.capabilities ?? [])
      .some(({ name, value }) => name === "UltraSSDAvailable" && same(value, "True"));
  }
}

export class Sizes {
  readonly byName = new CaseInsensitiveMap<Size>();

  constructor(
    private readonly world: World,
    private readonly rows: Sku[],
  ) {
    for (const row of this.#rowsIn(world.region).filter(isSize)) this.byName.set(row.name, new Size(row));
  }

  routes(): Route[] {
    const path = `${IN_SUBSCRIPTION}/Microsoft.Compute/skus`;
    return [{ operation: "list-sizes", method: "get", path, handle: (call) => this.#list(call) }];
  }

  #rowsIn = (region: string) => this.rows.filter((row) => row.locations.some((other) => same(other, region)));

  #list(call: Call) {
    const filter = call.query.$filter;
    const region = filter && /^location eq '([^']*)'$/i.exec(filter)?.[1];
    if (filter && !region) throw new ArmError(400, "InvalidFilter", "Only location eq '<region>' is supported.");
    return page(this.world, call, region ? this.#rowsIn(region) : this.rows, { size: 2000 });
  }
}
