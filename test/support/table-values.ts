import fc from "fast-check";

const text = fc.oneof(fc.constantFrom("", "a", "b"), fc.string({ unit: "binary", maxLength: 8 }));
const duration = fc.constantFrom("0s", "0", "100ms", "1h", "60m", "-1.5s", "2562047h");

const BY_KIND = {
  string: () => text,
  bool: () => fc.boolean(),
  int32: () => fc.integer(),
  int64: () => fc.oneof(fc.maxSafeInteger(), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n)),
  map: () => fc.dictionary(text, text, { maxKeys: 3, noNullPrototype: true }),
  duration: () => duration,
  nillableDuration: () => fc.oneof(duration, fc.constant("Never")),
  list: ({ item }) => fc.array(valuesOf(item), { maxLength: 3 }),
  opaque: () => fc.jsonValue({ maxDepth: 1 }),
  unsupported: () => fc.constant(null),
  struct: ({ fields }) =>
    fc.record(Object.fromEntries(fields.map(({ json, shape }) => [json, fc.option(valuesOf(shape), { freq: 10 })])), {
      requiredKeys: [],
      noNullPrototype: true,
    }),
};

/** Arbitrary values that Go could decode into the struct that a field table describes. */
export const valuesOf = (shape) => BY_KIND[shape.kind](shape);
