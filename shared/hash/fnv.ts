const utf8 = new TextEncoder();

/** The FNV prime is 2^40 + 435. */
const PRIME_LOW = 435;

/** A 64-bit FNV-1 hash in progress, as two 32-bit halves: BigInt would allocate at every byte. */
export class Fnv {
  constructor(
    public high = 0xcbf29ce4 | 0,
    public low = 0x84222325 | 0,
  ) {}

  copy(): Fnv {
    return new Fnv(this.high, this.low);
  }

  /** Feeds the lowest `count` bytes of `bits`, lowest first. */
  bytes(bits: number, count: number): this {
    let { high, low } = this;
    for (let shift = 0; shift < count * 8; shift += 8) {
      const carry = (Math.imul(low >>> 16, PRIME_LOW) + (Math.imul(low & 0xffff, PRIME_LOW) >>> 16)) >>> 16;
      high = (Math.imul(high, PRIME_LOW) + (low << 8) + carry) | 0;
      low = Math.imul(low, PRIME_LOW) ^ ((bits >>> shift) & 0xff);
    }
    this.high = high;
    this.low = low;
    return this;
  }

  text(value: string): this {
    for (let index = 0; index < value.length; index++) {
      const code = value.charCodeAt(index);
      if (code > 0x7f) {
        for (const byte of utf8.encode(value.slice(index))) this.bytes(byte, 1);
        break;
      }
      this.bytes(code, 1);
    }
    return this;
  }

  int64(value: bigint): this {
    return this.bytes(Number(BigInt.asIntN(32, value)), 4).bytes(Number(BigInt.asIntN(32, value >> 32n)), 4);
  }

  /** Feeds the eight bytes of another hash. */
  hash(other: Fnv): this {
    return this.bytes(other.low, 4).bytes(other.high, 4);
  }

  xor(other: Fnv): this {
    this.high ^= other.high;
    this.low ^= other.low;
    return this;
  }

  /** Unsigned decimal, as in the annotations. */
  toString(): string {
    return ((BigInt(this.high >>> 0) << 32n) | BigInt(this.low >>> 0)).toString();
  }
}
