import { preview } from "../../../shared/disruption/preview/preview.ts";
import { Refusal } from "../../../shared/util/errors.ts";
import { defineCommand, OUTPUT_FORMATS, outputFlags } from "../../cli/command.ts";
import { manifestFlags, readManifests } from "../../cli/manifests.ts";
import { previewMarkdown } from "./markdown.ts";
import { Predictor } from "./predict.ts";
import { previewDocument, printPreview } from "./print.ts";
import { propose } from "./proposal.ts";

export default defineCommand({
  usage: "diff",
  describe: "Preview which nodes a change would replace; exit 1 if any",
  options: (parser) =>
    parser.options({
      ...manifestFlags,
      replace: {
        type: "boolean",
        default: false,
        describe: "Take each file as the whole spec, instead of merging as kubectl apply does",
      },
      ...outputFlags,
      output: { ...outputFlags.output, choices: [...OUTPUT_FORMATS, "markdown"] },
    }),
  examples: [
    ["diff -f nodeclass.yaml", "What would this edit replace?"],
    ["diff -R -f clusters/prod --replace -o markdown", "A comment for a pull request to a GitOps repository"],
  ],
  async run(args, context) {
    // Without a cluster, what is wrong with a file is still the more useful error.
    let crds: ReturnType<Predictor["crds"]> | undefined;
    const readCrds = () => {
      crds ??= context.kube().then((kube) => new Predictor(kube).crds());
      return crds.catch(() => undefined);
    };
    const manifests = await readManifests({ ...args, refuseUnserved: true, readCrds }, context);
    const kube = await context.kube();
    context.progress("Reading the cluster");
    const state = await (await context.cluster()).read({ fresh: true });
    const predictor = new Predictor(kube);
    const proposals = await propose(manifests, state, predictor, args.replace);

    const result = preview(state, proposals, context.clock.now());
    result.warnings.push(...predictor.caveats);

    if (context.isStructured) await context.document(previewDocument(result));
    else if (args.output === "markdown") context.line(previewMarkdown(result));
    else printPreview(context, result, args.output === "wide");
    if (result.replaced > 0 || !result.certain) throw new Refusal("");
  },
});
