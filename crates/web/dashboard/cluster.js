// Workers under their relays, and the sites that they come from.

import { get, may, request, session } from "./api.js";
import { button, card, empty, faint, h, show, state, table } from "./dom.js";
import { bytes, count, duration } from "./format.js";

const MOST_ROWS = 300;

// Each relay is followed by its children. Names need not be unique, so a relay's children are taken only once.
function asTree(workers) {
  const relays = new Set(workers.filter((it) => it.relay).map((it) => it.name));
  const children = Map.groupBy(workers, (it) => (relays.has(it.parent) ? it.parent : null));
  const below = (parent, stem) => {
    const group = children.get(parent) ?? [];
    children.delete(parent);
    return group.flatMap((worker, place) => {
      const [fork, rest] = parent === null ? ["", ""] : place === group.length - 1 ? ["└─ ", "   "] : ["├─ ", "│  "];
      return [{ ...worker, twig: stem + fork }, ...(worker.relay ? below(worker.name, stem + rest) : [])];
    });
  };
  return below(null, "");
}

const mayManage = () => may("admin") && !session.me.run;

function steering(worker) {
  const order = (action) => () => request("POST", `workers/${encodeURIComponent(worker.name)}/${action}`);
  return mayManage() && !["left", "lost"].includes(worker.state) && [
    ["disabled", "set-aside"].includes(worker.state) ? button("Enable", order("enable")) : button("Disable", order("disable")),
    button("Drain", order("drain"), `Let ${worker.name} finish its tasks and leave?`),
  ];
}

const workerTable = (workers) => table(workers, (it) => it.name,
  ["Name", (it) => [h("span", { class: "twig" }, it.twig), it.name, it.relay && faint(" relay")]],
  ["State", (it) => state(it.state)],
  ["Allocation", (it) => it.allocation ?? "–"],
  ["Running", (it) => count(it.running), "number"],
  ["CPUs", (it) => count(it.cpus), "number"],
  ["Load", (it) => it.load.toFixed(1), "number"],
  ["Free memory", (it) => bytes(it.free_memory), "number"],
  ["Speed", (it) => it.speed.toFixed(2), "number"],
  ["Time left", (it) => duration(it.seconds_left), "number"],
  ["", steering, "number"]);

function siteActions(site) {
  const [label, action] = site.state === "paused" ? ["Resume", "resume"] : ["Pause", "pause"];
  return mayManage() && [
    button(label, () => request("POST", `sites/${site.name}/${action}`)),
    button("Remove", () => request("DELETE", `sites/${site.name}`), `Remove ${site.name} and cancel its allocations?`),
  ];
}

const siteTable = (sites) => table(sites, (it) => it.name,
  ["Name", (it) => [it.name, it.via && faint(` ${it.via}${it.ssh ? ` on ${it.ssh}` : ""}`)]],
  ["State", (it) => state(it.state)],
  ["Note", (it) => h("span", { title: it.note }, it.note), "wide"],
  ["Allocations running", (it) => count(it.running), "number"],
  ["Pending", (it) => count(it.pending), "number"],
  ["Queue wait", (it) => duration(it.queue_wait), "number"],
  ["", siteActions, "number"]);

export function clusterPage(main) {
  const root = main.appendChild(h("div", { class: "page" }));
  return async () => {
    const [workers, sites] = await Promise.all([get("workers"), session.me.run ? null : get("sites")]);
    show(root,
      card("Workers and relays", workers.length > MOST_ROWS && faint(`the first ${MOST_ROWS} of ${count(workers.length)}`),
        workers.length
          ? workerTable(asTree(workers).slice(0, MOST_ROWS))
          : empty("No worker has joined yet. Start one on each machine, or add a site:", "oarsman worker")),
      sites && card("Sites", null, sites.length
        ? siteTable(sites)
        : empty("With a site, the head gets workers from a batch queue as jobs need them:",
          "oarsman site add hpc --via slurm --ssh login --cpus 32")));
  };
}
