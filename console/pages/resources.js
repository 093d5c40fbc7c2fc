// The objects of the catalog's precious kinds, such as databases and buckets, by namespace.

import { list } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { badge, card, chip, count, empty, page, prose, table, when, words } from "../lib/parts.js";

const MOST_ROWS = 300;
const HEADINGS = ["Name", "Kind", "Status", "Since", "Details"];
const urgency = ({ state }) => ({ Failed: 2, Healthy: 0 })[state] ?? 1;

export async function resources({ namespace }) {
  const all = (await list(`namespaces/${namespace}/resources`)).toSorted((a, b) => urgency(b) - urgency(a));
  const groups = [...Map.groupBy(all, (one) => `${one.cluster}/${one.namespace}`).values()];
  const advice = "Databases, buckets and the like appear here once an add-on such as Config Connector or Crossplane manages some.";
  const none = h("div.card", empty("cloud", "No cloud resources yet", advice, h("a.button", { href: `#/${namespace}/catalog` }, "Open the catalog")));
  return page("Cloud resources", `${count(all.length, "resource")}, which Moorage never deletes unasked`, undefined, groups.length ? groups.map(group) : none);
}

function group(members) {
  const [{ cluster, namespace = "Cluster-wide" }] = members;
  const row = ({ name, kind, state, since, reason, message }) => [name, kind, badge(state), when(since), prose(message || words(reason))];
  const rest = members.length > MOST_ROWS && h("p.padded.muted", `And ${members.length - MOST_ROWS} more.`);
  const title = h("span.row", namespace, chip(`on ${cluster}`));
  return card(title, table(`${namespace} on ${cluster}`, HEADINGS, members.slice(0, MOST_ROWS).map(row)), rest);
}
