import { shellWord } from "../../util/shell.ts";

/** The first-boot script: it waits until the image's own scripts are in place, and hands them the variables. */
export function bootScript(variables: Record<string, string>): string {
  const exports = Object.entries(variables).map(([name, value]) => `export ${name}=${shellWord(value)}`);
  return `#!/bin/bash
echo '#EOF' >> /opt/azure/manifest.json
mkdir -p /var/log/azure/Microsoft.Azure.Extensions.CustomScript/events
echo "$(date),$(hostname)" > /var/log/azure/cluster-provision-cse-output.log
for ((try = 1; ; try++)); do
  grep -Fqs EOF /opt/azure/containers/provision.sh && break
  ((try < 1200)) || exit 100
  sleep 1
done
${exports.sort().join("\n")}
/usr/bin/nohup /bin/bash /opt/azure/containers/provision_start.sh
`;
}
