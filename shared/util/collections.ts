export function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) addToList(groups, keyOf(item), item);
  return groups;
}

export function addToList<Key, Item>(lists: Map<Key, Item[]>, key: Key, item: Item): void {
  if (!lists.get(key)?.push(item)) lists.set(key, [item]);
}

/** The value under `key`, which `create` makes the first time. */
export function getOrCreate<Key, Value>(
  cache: { get(key: Key): Value | undefined; set(key: Key, value: NoInfer<Value>): unknown },
  key: Key,
  create: () => Value,
): Value {
  const known = cache.get(key);
  if (known !== undefined) return known;
  const value = create();
  cache.set(key, value);
  return value;
}

/** Works out `derive` once for each object, for as long as that object lives. The object must never change. */
export function memoized<From extends object, To>(derive: (from: From) => To): (from: From) => To {
  const known = new WeakMap<From, To>();
  return (from) => {
    const found = known.get(from);
    if (found !== undefined || known.has(from)) return found as To;
    const derived = derive(from);
    known.set(from, derived);
    return derived;
  };
}

/** The named fields that are set, or nothing for an object that is not there. */
export function pick<T extends object, Key extends keyof T>(object: T, keys: readonly Key[]): Pick<T, Key>;
export function pick<T extends object, Key extends keyof T>(
  object: T | undefined,
  keys: readonly Key[],
): Pick<T, Key> | undefined;
export function pick<T extends object, Key extends keyof T>(object: T | undefined, keys: readonly Key[]) {
  if (!object) return undefined;
  const picked = {} as Pick<T, Key>;
  for (const key of keys) if (object[key] !== undefined) picked[key] = object[key];
  return picked;
}

export const sum = <Item>(items: readonly Item[], of: (item: Item) => number): number =>
  items.reduce((total, item) => total + of(item), 0);
