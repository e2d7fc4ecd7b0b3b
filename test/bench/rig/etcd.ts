/**
 * Writing here is ten times as quick as through the API server, and keeps the record of who wrote each field. Keys and
 * values are strings of bytes. Built-in kinds are protobuf, so a replacement must be as long as what it replaces.
 */
export async function etcdOf({ status }) {
  const { url } = (await status()).find(({ name }) => name === "etcd");
  async function call(method: string, request: object) {
    const response = await fetch(`${url}/v3/kv/${method}`, { method: "POST", body: JSON.stringify(request) });
    if (!response.ok) throw new Error(`etcd refused a ${method}: ${await response.text()}`);
    return response.json();
  }
  const encode = (bytes: string) => Buffer.from(bytes, "latin1").toString("base64");
  const put = ([key, value]: string[]) => ({ requestPut: { key: encode(key), value: encode(value) } });
  return {
    get: async (key: string) => atob((await call("range", { key: encode(key) })).kvs[0].value),
    putAll: (entries: string[][]) => call("txn", { success: entries.map(put) }),
  };
}
