interface ResourceId {
  subscriptionId: string;
  resourceGroup: string;
  /** One for each type in the ID, outermost first. */
  names: string[];
}

export interface SubnetId {
  subscriptionId: string;
  resourceGroup: string;
  vnet: string;
  subnet: string;
  vnetId: string;
}

const LONGEST_ID = 1024;
// What Azure allows in the name of a resource group, its widest rule. Nothing in it has a meaning in a URL.
const NAME = /^[\p{L}\p{N}_().-]+$/u;

export const isResourceName = (name: string): boolean => NAME.test(name) && !name.endsWith(".");

/** Azure ignores case in IDs and names, and varies it in its replies. */
export const sameId = (a: string | undefined, b: string | undefined): boolean =>
  a !== undefined && a.toLowerCase() === b?.toLowerCase();

/** Reads the ID of a resource of `type`, such as `Microsoft.Network/virtualNetworks/subnets`. */
export function parseResourceId(id: string, type: string): ResourceId | undefined {
  if (id.length > LONGEST_ID) return undefined;
  const [provider, ...types] = type.split("/");
  const words = ["subscriptions", "resourceGroups", "providers", ...types];
  const [root, ...segments] = id.split("/");
  if (root !== "" || segments.length !== 2 * words.length || !segments.every(isResourceName)) return undefined;
  if (!words.every((word, index) => sameId(word, segments[2 * index]))) return undefined;
  const [subscriptionId = "", resourceGroup = "", givenProvider, ...names] = segments.filter((_, index) => index % 2);
  return sameId(provider, givenProvider) ? { subscriptionId, resourceGroup, names } : undefined;
}

export function parseSubnetId(id: string): SubnetId | undefined {
  const parsed = parseResourceId(id, "Microsoft.Network/virtualNetworks/subnets");
  if (!parsed) return undefined;
  const { subscriptionId, resourceGroup, names } = parsed;
  const [vnet = "", subnet = ""] = names;
  return { subscriptionId, resourceGroup, vnet, subnet, vnetId: id.split("/").slice(0, -2).join("/") };
}

/** Whether AKS made this subnet, as opposed to the admin. */
export const isManagedSubnet = ({ resourceGroup, vnet, subnet }: SubnetId, nodeResourceGroup: string): boolean =>
  /^aks-vnet-\d{8}$/i.test(vnet) && sameId(resourceGroup, nodeResourceGroup) && sameId(subnet, "aks-subnet");

export const resourceGroupId = (subscriptionId: string, resourceGroup: string): string =>
  `/subscriptions/${subscriptionId}/resourceGroups/${resourceGroup}`;

/** Spelt exactly as AKS writes it on the Node, since claims and Nodes are matched by this string. */
export const vmProviderID = (subscriptionId: string, resourceGroup: string, vmName: string): string =>
  `azure://${resourceGroupId(subscriptionId.toLowerCase(), resourceGroup.toLowerCase())}/providers/Microsoft.Compute/virtualMachines/${vmName}`;

/** The subscription and resource group of any Azure Node, be it a VM of its own or one of a scale set. */
export function parseProviderID(providerID: string): Omit<ResourceId, "names"> | undefined {
  const [, subscriptionId = "", resourceGroup = ""] =
    /^azure:\/\/\/subscriptions\/([^/]+)\/resourceGroups\/([^/]+)\/providers\//i.exec(providerID) ?? [];
  return [subscriptionId, resourceGroup].every(isResourceName) ? { subscriptionId, resourceGroup } : undefined;
}

/** A network resource of the node resource group or, without a name, the list of them. */
export const networkResourceId = (
  { subscriptionId, nodeResourceGroup }: { subscriptionId: string; nodeResourceGroup: string },
  type: string,
  name?: string,
): string =>
  `${resourceGroupId(subscriptionId, nodeResourceGroup)}/providers/Microsoft.Network/${type}${name ? `/${encodeURIComponent(name)}` : ""}`;

/** What a request's path is about, in lower case: the outermost resource, whose `name` a list does not have. */
export function resourceTypeOf(
  path: string,
): { provider: string; type: string; name?: string; part?: string } | undefined {
  const [, provider, type, name, part] =
    /\/providers\/([^/]+)(?:\/locations\/[^/]+)?\/([^/]+)(?:\/([^/]+)(\/.+)?)?$/.exec(path.toLowerCase()) ?? [];
  return provider && type ? { provider, type, name, part } : undefined;
}
