import * as z from "zod";
import { envelope, reference, tagsSchema } from "./common-rules.ts";

const deleteOption = z.enum(["Delete", "Detach"]).optional();
const IDENTITY_ID =
  /^\/subscriptions\/[^/]+\/resourceGroups\/[^/]+\/providers\/Microsoft\.ManagedIdentity\/userAssignedIdentities\/[^/]+$/i;

const identity = z.strictObject({
  type: z.literal("UserAssigned"),
  // In a PATCH, null takes an identity away.
  userAssignedIdentities: z
    .record(z.string().regex(IDENTITY_ID), z.object({}).nullable())
    .refine((identities) => Object.keys(identities).length > 0, "The identity ids must not be empty."),
});

const osDisk = z.strictObject({
  name: z.string().optional(),
  osType: z.literal("Linux").optional(),
  diskSizeGB: z.int().max(4095).optional(),
  createOption: z.literal("FromImage"),
  deleteOption,
  caching: z.enum(["None", "ReadOnly", "ReadWrite"]).optional(),
  diffDiskSettings: z
    .strictObject({
      option: z.literal("Local"),
      placement: z.enum(["NvmeDisk", "CacheDisk", "ResourceDisk"]).optional(),
    })
    .optional(),
  managedDisk: z
    .strictObject({ storageAccountType: z.string().optional(), diskEncryptionSet: reference.optional() })
    .optional(),
});

const osProfile = z.strictObject({
  computerName: z.string(),
  adminUsername: z.string(),
  customData: z.string().optional(),
  linuxConfiguration: z.strictObject({
    disablePasswordAuthentication: z.literal(true),
    provisionVMAgent: z.boolean().optional(),
    ssh: z.strictObject({ publicKeys: z.array(z.strictObject({ path: z.string(), keyData: z.string() })).min(1) }),
  }),
});

const nicReference = z.strictObject({
  id: z.string(),
  properties: z.strictObject({ primary: z.boolean().optional(), deleteOption }).optional(),
});

/** The part of Compute's model that a Linux node with one NIC can use. */
export const vmSchema = z.strictObject({
  ...envelope,
  zones: z.array(z.string()).max(1).optional(),
  identity: identity.optional(),
  properties: z.strictObject({
    hardwareProfile: z.strictObject({ vmSize: z.string() }),
    storageProfile: z.strictObject({
      imageReference: z.strictObject({ id: z.string().optional(), communityGalleryImageId: z.string().optional() }),
      osDisk,
      diskControllerType: z.enum(["SCSI", "NVMe"]).optional(),
    }),
    networkProfile: z.strictObject({ networkInterfaces: z.tuple([nicReference]) }),
    osProfile,
    priority: z.enum(["Regular", "Spot"]).optional(),
    evictionPolicy: z.enum(["Delete", "Deallocate"]).optional(),
    billingProfile: z.strictObject({ maxPrice: z.number().refine((price) => price === -1 || price > 0) }).optional(),
    securityProfile: z
      .strictObject({
        encryptionAtHost: z.boolean(),
        securityType: z.literal("TrustedLaunch"),
        uefiSettings: z.strictObject({ secureBootEnabled: z.boolean(), vTpmEnabled: z.boolean() }).partial(),
      })
      .partial()
      .optional(),
    additionalCapabilities: z
      .strictObject({ ultraSSDEnabled: z.boolean(), enableFips1403Encryption: z.boolean() })
      .partial()
      .optional(),
    diagnosticsProfile: z.looseObject({}).optional(),
  }),
});
export type VmRequest = z.infer<typeof vmSchema>;

export const vmPatchSchema = z.strictObject({
  tags: tagsSchema,
  identity: identity.optional(),
  properties: z.strictObject({}).optional(),
});

/** What can be made out of a request that may yet be refused. */
export const vmOutline = z.object({
  zones: z.array(z.string()).optional(),
  properties: z.object({
    hardwareProfile: z.object({ vmSize: z.string() }),
    priority: vmSchema.shape.properties.shape.priority,
    storageProfile: z.object({ imageReference: z.record(z.string(), z.string()) }),
    networkProfile: z.object({ networkInterfaces: z.array(z.object({ id: z.string() })) }),
  }),
});
