import * as z from "zod/mini";

const maybe = z.nullish;
const names = maybe(z.array(z.string()));
const capabilities = maybe(z.array(z.object({ name: maybe(z.string()), value: maybe(z.string()) })));

// Read from the wire and not through the SDK, which drops `zoneDetails[].Name` for its capital letter.
const vmSku = z.object({
  resourceType: z.literal("virtualMachines"),
  name: z.string(),
  size: maybe(z.string()),
  family: maybe(z.string()),
  capabilities,
  locationInfo: maybe(
    z.array(
      z.object({
        location: maybe(z.string()),
        zones: names,
        zoneDetails: maybe(z.array(z.object({ Name: names, name: names, capabilities }))),
      }),
    ),
  ),
  restrictions: maybe(
    z.array(z.object({ type: maybe(z.string()), values: names, restrictionInfo: maybe(z.object({ zones: names })) })),
  ),
});

export type Sku = z.infer<typeof vmSku>;

/** The VM sizes among a region's resource SKUs, which include disks and hosts. */
export const vmSkusOf = (items: unknown[]): Sku[] => items.flatMap((item) => vmSku.safeParse(item).data ?? []);

/** Azure writes every capability as text. One that is absent or unreadable counts as empty, 0 or false. */
export function capabilitiesOf({ capabilities }: Pick<Sku, "capabilities">) {
  const values = new Map(capabilities?.map(({ name, value }) => [name, value]));
  const text = (name: string) => values.get(name) ?? "";
  return {
    text,
    number: (name: string) => (/^\d{1,15}(\.\d+)?$/.test(text(name)) ? Number(text(name)) : 0),
    flag: (name: string) => text(name).toLowerCase() === "true",
    list: (name: string): string[] => text(name).match(/[^,\s]+/g) ?? [],
  };
}

export type Capabilities = ReturnType<typeof capabilitiesOf>;
