// The first page: what the cluster is doing, and its jobs.

import { get, may, request, session } from "./api.js";
import { axisFromZero, lanes, lines, timeAxis } from "./charts.js";
import { button, card, empty, faint, h, progress, show, state, table, tiles } from "./dom.js";
import { compact, count, date, duration } from "./format.js";

const CHART_HEIGHT = 170;
const KEPT_MILLIS = 600_000;
const SMOOTHED_SAMPLES = 5;

export function actionsOn(job) {
  const order = (action) => () => request("POST", `jobs/${job.id}/${action}`);
  const canRetry = job.failed + job.cancelled + job.skipped > 0 && !session.me.run;
  return may("submitter") && [
    canRetry && button("Retry", order("retry")),
    !job.ended && button("Cancel", order("cancel"), `Cancel job ${job.id}? Its running tasks are stopped.`),
  ];
}

function jobTable(jobs) {
  const title = (job) => [job.name && `${job.name} `, h("code", { class: job.name && "faint" }, job.command)];
  return table(jobs, (job) => job.id,
    ["Job", (job) => h("a", { href: `#/jobs/${job.id}`, title: job.command }, h("b", null, job.id), "\u2002", title(job)), "wide"],
    ["State", (job) => state(job.state)],
    ["Progress", progress],
    ["Succeeded", (job) => [count(job.succeeded), faint(` / ${count(job.total)}`)], "number"],
    ["Failed", (job) => (job.failed ? count(job.failed) : faint("–")), "number"],
    ["Time", (job) => duration(job.seconds), "number"],
    ["Left", (job) => duration(job.seconds_left), "number"],
    ["Submitted", (job) => faint(date(job.submitted)), "number"],
    ["", actionsOn, "number"]);
}

function meanRate(samples, name, end) {
  const window = samples.slice(Math.max(end - SMOOTHED_SAMPLES, 0), end);
  return window.reduce((sum, sample) => sum + sample[name], 0) / (window.length || 1);
}

function throughput(samples, width) {
  const curve = (tone, name) => ({ tone, points: samples.map((it, place) => [it.at, meanRate(samples, name, place + 1)]) });
  const series = [curve("running", "succeeded"), ...(samples.some((it) => it.failed) ? [curve("failed", "failed")] : [])];
  const up = axisFromZero(Math.max(1, ...series.flatMap(({ points }) => points.map(([, rate]) => rate))));
  return lines({ title: "Tasks a second", width, height: CHART_HEIGHT, across: timeAxis(samples), up, series, isFilled: true });
}

export function jobsPage(main) {
  const root = main.appendChild(h("div", { class: "page" }));
  let samples = [];
  // The `before` of each page of history that was left for an older one.
  const trail = [];
  return async () => {
    const before = trail.length ? `&before=${trail.at(-1)}` : "";
    const [active, recent, news] = await Promise.all(
      ["jobs?active=true&limit=50", `jobs?limit=25${before}`, `activity?after=${samples.at(-1)?.at ?? 0}`].map(get));
    samples = [...samples, ...news.filter((it) => it.at > (samples.at(-1)?.at ?? 0))];
    samples = samples.filter((it) => it.at > samples.at(-1).at - KEPT_MILLIS);
    const now = samples.at(-1) ?? {};
    const width = (root.clientWidth >= 856 ? (root.clientWidth - 16) / 2 : root.clientWidth) - 34;
    const jobs = trail.length ? recent.jobs : [...active.jobs, ...recent.jobs.filter((job) => !active.jobs.some((it) => it.id === job.id))];
    const more = active.next ? "+" : "";
    show(root,
      tiles({
        "Active jobs": count(active.jobs.length) + more,
        "Running tasks": [count(now.running), faint(` on ${count(now.cpus)} CPUs`)],
        "Waiting tasks": count(active.jobs.reduce((sum, job) => sum + job.waiting, 0)) + more,
        "Tasks a second": compact(meanRate(samples, "succeeded", samples.length)),
        Workers: count(now.workers),
      }),
      h("div", { class: "pair" },
        card("Throughput", [h("span", { class: "key running" }, "succeeded"), h("span", { class: "key failed" }, "failed"), faint("a second")],
          samples.length > 0 && throughput(samples, width)),
        card("Workers", faint("share of CPUs in use"), samples.some((it) => it.workers)
          ? h("div", { class: "lanes" }, lanes(samples, width, CHART_HEIGHT))
          : empty("No worker has joined yet. Start one on each machine:", "oarsman worker"))),
      card("Jobs", null,
        jobs.length ? jobTable(jobs) : empty(trail.length ? "There are no older jobs." : "There are no jobs yet. Try one:",
          !trail.length && "oarsman submit --range 1..100 sleep 0.{}"),
        h("div", { class: "row pager" },
          trail.length > 0 && button("Newer", () => trail.pop()),
          recent.next && button("Older", () => trail.push(recent.next)))));
  };
}
