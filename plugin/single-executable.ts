// The entry of a release's one file. kubectl runs two programs, so the name by which it is called chooses between them.
import { basename } from "node:path";

if (basename(process.argv0).startsWith("kubectl_complete-")) await import("./completion/main.ts");
else await import("./main.ts");
