import { list } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { phaseOf } from "../lib/objects.js";
import { badge, card, chip, count, empty, page, prose, table, when } from "../lib/parts.js";

export async function clusters({ namespace }) {
  const all = await list(`namespaces/${namespace}/clusters`);
  const headings = ["Name", "Status", "Kubernetes", "Nodes", "Labels", "Credentials expire", "Details"];
  const advice = `Enrol one with \`moorage -n ${namespace} cluster add NAME --kubeconfig FILE\`. Moorage runs no agent there.`;
  const content = all.length
    ? card(count(all.length, "cluster"), table("Clusters", headings, all.map(row)))
    : h("div.card", empty("layers", "No clusters yet", advice));
  return page("Clusters", "Where this namespace's add-ons can run", undefined, content);
}

function row(cluster) {
  const { metadata, status = {} } = cluster;
  const labels = Object.entries(metadata.labels ?? {}).map(([key, value]) => chip(`${key}=${value}`));
  const details = prose(phaseOf(cluster) === "Ready" ? status.server : status.message);
  return [metadata.name, badge(phaseOf(cluster)), status.version, status.nodes, h("div.row", labels), when(status.credentialsExpire), details];
}
