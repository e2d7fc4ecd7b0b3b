import fc from "fast-check";
import { expect, it } from "vitest";
import { parseJson, stringifyJson } from "../../../../shared/util/json.ts";

it("keeps every 64-bit integer exact, there and back", () => {
  fc.assert(
    fc.property(fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }), (value) => {
      const text = `{"a":[${value}],"b":${value}}`;
      expect(stringifyJson(parseJson(text))).toBe(text);
    }),
    { seed: 1 },
  );
});

it("reads everything else as JSON.parse does, on the slow path too", () => {
  const text =
    '{"note":"a:12345678901234567890,","safe":9007199254740991,"float":1234567890123456.5,"list":[null,true]}';
  expect(parseJson(`[${text},9007199254740993]`)).toEqual([JSON.parse(text), 9007199254740993n]);
});

it.each(["[9007199254740993]", "[ -9007199254740993 , 1]", '{"a":\n\t9007199254740993\r\n}'])(
  "finds the long integer in %j",
  (text) => expect(stringifyJson(parseJson(text))).toBe(text.replace(/\s/g, "")),
);

it.each(["a@sha256:1234567890123456789abc", '{"id":1234567890123456789}', "[1234567890123456789,1]"])(
  "does not take the string %s for a long integer",
  (text) => {
    // Only the slow parser refuses a repeated key.
    expect(parseJson(`{"text":${JSON.stringify(text)},"n":1,"n":2}`)).toMatchObject({ n: 2 });
  },
);
