import { KubeError, UnreachableError } from "../../shared/kube/errors.ts";
import { messageOf } from "../../shared/util/errors.ts";

/** The message of an error that ends a command, with the next step where the error itself names none. */
export function explain(error: unknown): string {
  const message = messageOf(error);
  if (error instanceof UnreachableError) return `${message}; check the context and your network`;
  if (error instanceof KubeError && error.code === 401) return "the cluster refused your credentials; log in again";
  if (error instanceof KubeError && error.code === 403) return `${message}; ask an admin for that permission`;
  return message;
}
