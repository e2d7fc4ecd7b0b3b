import type { Resource } from "./control-api.ts";
import { subnetIsFull } from "./named-errors.ts";

/** Azure keeps the first four addresses of a subnet, and the last. */
const KEPT_AT_START = 4;
const KEPT = 5;

const toNumber = (address: string) => address.split(".").reduce((sum, octet) => sum * 256 + Number(octet), 0);
const toText = (address: number) => [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join(".");

/** Hands out the addresses of one subnet. */
export class AddressPool {
  #neverUsed = 0;
  readonly #returned: string[] = [];

  /** Throws unless `count` more addresses are free. */
  checkRoom(subnet: Resource, count: number): void {
    const prefix = String(subnet.properties.addressPrefix);
    const capacity = 2 ** (32 - Number(prefix.split("/")[1])) - KEPT;
    const fits = this.#neverUsed - this.#returned.length + count <= capacity;
    if (!fits) throw subnetIsFull(subnet.id, prefix, count);
  }

  take(subnet: Resource): string {
    const [first = ""] = String(subnet.properties.addressPrefix).split("/");
    return this.#returned.pop() ?? toText(toNumber(first) + KEPT_AT_START + this.#neverUsed++);
  }

  giveBack(address: string): void {
    this.#returned.push(address);
  }
}
