// The making of a VM: its NIC, the VM itself, then each extension.

import { type Arm, type AsyncOperation, poll } from "../../../azure/arm.ts";
import { AzureError, isRefusal, isResourceNotFound } from "../../../azure/errors.ts";
import { type Tags, withMark } from "../../tags.ts";
import type { Attempt } from "../attempt.ts";
import type { BuildProgress, BuildStep, Launching } from "../backend.ts";
import type { Instance } from "../instance.ts";
import { creating, describeBuild, INSTALLING_EXTENSIONS } from "../progress.ts";
import { type ExtensionName, JOIN_EXTENSION, type NicDesign, type VmDesign } from "./bodies.ts";
import type { Builder } from "./builder.ts";
import type { NodeData } from "./node-data.ts";

/** `vm` and `joinCommand` hold the bootstrap token. */
interface Designs {
  nic: NicDesign;
  vm: VmDesign;
  joinCommand?: string;
}

/** A VM that Azure has accepted. */
interface Vm {
  name: string;
  tags: Tags;
  attempt: Attempt;
  /** Known when this process asked for the VM, which then has no extension that we did not add. */
  designs?: Designs;
}

const lookAgain: BuildStep = async () => ({ is: "unknown" });

/** A VM whose Node has joined is kept however its last extension ends, so its pods need not wait for that. */
const isOfUse = async (launch: Launching, installing: ExtensionName, rest: readonly ExtensionName[]) =>
  rest.length === 0 && installing !== JOIN_EXTENSION && (await launch.hasJoined());

export function vmSteps(arm: Arm, builder: Builder, nodeData: NodeData, extensions: readonly ExtensionName[]) {
  const createNic =
    ({ nic }: Designs, then: BuildStep): BuildStep =>
    async ({ signal }) => {
      try {
        const awaits = await builder.createNic(nic, signal);
        return { is: "running", next: awaits ? awaitNic(nic.name, awaits, then) : then, awaits };
      } catch (error) {
        return { is: "refused", part: "prerequisite", error };
      }
    };

  const awaitNic =
    (name: string, operation: AsyncOperation, then: BuildStep): BuildStep =>
    async ({ signal }) => {
      const status = await builder.nicStatus(name, operation.url, signal);
      if (status.is === "running") return { is: "running", next: awaitNic(name, operation, then), awaits: status };
      if (status.is === "failed") return { is: "refused", part: "prerequisite", error: status.error };
      return status.is === "done" ? { is: "running", next: then } : status;
    };

  const createVm =
    (designs: Designs, planned: Attempt): BuildStep =>
    async ({ onRequest, signal }) => {
      const tags = withMark(designs.vm.tags, planned.mark);
      onRequest();
      try {
        const awaits = await builder.createVm({ ...designs.vm, tags }, signal);
        const attempt = { ...planned, operation: awaits.url };
        const next = awaitVm({ name: designs.vm.name, tags, attempt, designs });
        return { is: "running", next, awaits, attempt, doing: creating(attempt) };
      } catch (error) {
        if (error instanceof AzureError && error.status === 412) return { is: "preceded" };
        return { is: "refused", part: "instance", error };
      }
    };

  const awaitVm =
    (vm: Vm): BuildStep =>
    async ({ signal }) => {
      const status = await poll(arm, vm.attempt.operation, signal);
      if (status.is === "running") return { is: "running", next: awaitVm(vm), awaits: status };
      if (status.is === "failed") return vmFailed(vm, status.error);
      return status.is === "done" ? { is: "running", next: extend(vm, extensions) } : status;
    };

  const vmFailed = (vm: Vm, error: AzureError): BuildProgress => ({
    is: "failed",
    part: "instance",
    error,
    ifKept: extend(vm, extensions),
  });

  const resume =
    ({ name, tags, state }: Instance, attempt: Attempt): BuildStep =>
    async ({ signal }) => {
      const vm = { name, tags, attempt };
      if (state === "Succeeded") return { is: "running", next: extend(vm, extensions) };
      const status = await poll(arm, attempt.operation, signal);
      if (status.is === "failed") return vmFailed(vm, status.error);
      if (state === "Failed") return vmFailed(vm, await builder.vmFailure(name, signal));
      // With no operation to follow, the VM itself is watched.
      const next = status.is === "running" ? awaitVm(vm) : lookAgain;
      return { is: "running", next, awaits: {}, doing: creating(attempt) };
    };

  /** Installs the first of `names`, or follows `operation`, which does. */
  const extend =
    (vm: Vm, names: readonly ExtensionName[], operation?: AsyncOperation): BuildStep =>
    async (launch) => {
      const [name, ...rest] = names;
      if (!name) return { is: "done" };
      const isNew = vm.designs && !operation;
      const status = isNew ? undefined : await builder.extensionStatus(vm.name, name, operation?.url, launch.signal);
      if (status?.is === "done") return { is: "running", next: extend(vm, rest) };
      if (status?.is === "running") {
        if (await isOfUse(launch, name, rest)) return { is: "done" };
        return { is: "running", next: extend(vm, names, operation), awaits: status };
      }
      if (status?.is === "failed") return { ...status, part: "extension", ifKept: extend(vm, rest) };
      return install(launch, vm, name, rest);
    };

  async function install(
    launch: Launching,
    vm: Vm,
    name: ExtensionName,
    rest: ExtensionName[],
  ): Promise<BuildProgress> {
    let joinCommand = vm.designs?.joinCommand;
    if (name === JOIN_EXTENSION && !joinCommand) {
      // A node that has joined, as one launched in the other mode has, must be neither set up again nor discarded.
      if (await launch.hasJoined()) return { is: "running", next: extend(vm, rest) };
      const choice = await launch.recall(vm.attempt);
      joinCommand = choice && (await nodeData(choice, launch.signal)).extensionCommand;
      // Nothing runs on the VM yet, so starting over is cheap, and keeps the stamp true.
      if (!joinCommand) return { is: "unusable" };
    }
    try {
      const awaits = await builder.createExtension({ ...vm, joinCommand }, name, launch.signal);
      if (await isOfUse(launch, name, rest)) return { is: "done" };
      const doing = { reason: INSTALLING_EXTENSIONS, message: `installing ${name} on ${describeBuild(vm.attempt)}` };
      return { is: "running", next: extend(vm, [name, ...rest], awaits), awaits, doing };
    } catch (error) {
      if (isResourceNotFound(error)) return { is: "running", next: lookAgain, awaits: {} };
      if (!isRefusal(error)) throw error;
      return { is: "failed", part: "extension", error, ifKept: extend(vm, rest) };
    }
  }

  return {
    create: (designs: Designs, attempt: Attempt) => createNic(designs, createVm(designs, attempt)),
    resume,
    async sendAll({ nic, vm, joinCommand }: Designs) {
      await builder.createNic(nic);
      await builder.createVm(vm);
      for (const name of extensions) await builder.createExtension({ ...vm, joinCommand }, name);
    },
  };
}
