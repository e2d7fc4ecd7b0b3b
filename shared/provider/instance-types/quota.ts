import * as z from "zod/mini";

/** In vCPUs, by family in lower case. A family that is absent has no known limit. */
export type Quota = ReadonlyMap<string, { used: number; limit: number }>;

const usage = z.object({ name: z.object({ value: z.string() }), currentValue: z.number(), limit: z.number() });

export const quotaOf = (usages: unknown[]): Quota =>
  new Map(
    usages
      .flatMap((row) => usage.safeParse(row).data ?? [])
      .map(({ name, currentValue, limit }) => [name.value.toLowerCase(), { used: currentValue, limit }]),
  );
