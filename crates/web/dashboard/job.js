// One job: its progress, its failures with their output, and its tasks.

import { get, may, request } from "./api.js";
import { button, card, choice, empty, faint, field, form, h, progress, show, state, table, tiles } from "./dom.js";
import { bytes, count, date, duration, percent } from "./format.js";
import { actionsOn } from "./jobs.js";

const FAILURES_SHOWN = 5;
const STATES = ["any", "waiting", "running", "succeeded", "failed", "cancelled", "skipped"];

async function save(job, task, stream) {
  const response = await request("GET", `jobs/${job.id}/tasks/${task.task}/${stream}`);
  const href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  h("a", { href, download: `job-${job.id}-task-${task.task}.${stream}.txt` }).click();
  URL.revokeObjectURL(href);
}

function output(job, task) {
  const streams = ["stdout", "stderr"].filter((stream) => task[stream]);
  const isRunning = task.state === "running";
  return h("div", { class: "failure", "data-key": task.task },
    h("div", { class: "row" }, h("b", null, `Task ${task.task}`), task.input && [faint("input"), h("code", null, task.input)], state(task.state),
      faint([task.cause, task.worker && `on ${task.worker}`, task.is_partial && "(the end of its output)"].filter(Boolean).join(" ")),
      (task.is_partial || isRunning) && ["stdout", "stderr"].map((it) => button(`Save ${it}`, () => save(job, task, it)))),
    streams.map((stream) => h("pre", { tabindex: 0, "aria-label": stream }, task[stream])),
    !streams.length && faint(isRunning ? "Its output appears here when it ends." : "It printed nothing."));
}

function usage(report) {
  const summary = `Speed-up ${report.speedup?.toFixed(1) ?? "–"} on ${report.slots} slots, efficiency ${percent(report.efficiency)}`;
  return card("Use of workers", faint(summary), table(report.workers, (it) => it.name,
    ["Worker", (it) => it.name],
    ["Slots", (it) => count(it.slots), "number"],
    ["Succeeded", (it) => count(it.succeeded), "number"],
    ["Busy", (it) => duration(it.busy_seconds), "number"]));
}

export function jobPage(main, id) {
  let [from, filter, opened, report] = [1, "", null, null];
  const choose = (given) => ([from, filter] = [given.from || 1, given.state === "any" ? "" : `&state=${given.state}`]);
  const [summary, list] = [h("div", { class: "page" }), h("div")];
  const chooser = form("Show", choose, choice("State", "state", STATES), field("From task", { name: "from", type: "number", min: 1 }));
  main.append(summary, card("Tasks", chooser, list));

  const taskTable = (job, tasks) => table(tasks, (task) => task.task,
    ["Task", (task) => count(task.task)],
    ["Input", (task) => h("code", { title: task.input }, task.input), "wide"],
    ["State", (task) => state(task.state)],
    ["Worker", (task) => task.worker ?? "–"],
    ["Attempts", (task) => task.attempts, "number"],
    ["Time", (task) => duration(task.seconds), "number"],
    ["Memory", (task) => bytes(task.peak_memory), "number"],
    ["", (task) => [
      may("submitter") && ["waiting", "running"].includes(task.state) &&
        button("Cancel", () => request("POST", `jobs/${job.id}/cancel?task=${task.task}`), `Cancel task ${task.task}?`),
      task.attempts > 0 && button("Output", () => (opened = opened === task.task ? null : task.task)),
    ], "number"]);

  return async () => {
    const job = await get(`jobs/${id}`);
    const [page, failures, chosen, why] = await Promise.all([
      get(`jobs/${id}/tasks?limit=20&from=${from}${filter}`),
      job.failed > 0 && get(`jobs/${id}/tasks?state=failed&output=true&limit=${FAILURES_SHOWN}`),
      opened && get(`jobs/${id}/tasks?output=true&limit=1&from=${opened}`),
      (job.state === "waiting" || job.skipped > 0) && get(`jobs/${id}/explain`),
    ]);
    show(summary,
      h("section", { class: "card" },
        h("div", { class: "row" }, h("h1", null, `Job ${job.id}`, job.name && faint(` ${job.name}`)), state(job.state), actionsOn(job),
          job.succeeded > 0 && button("Report", async () => (report = await get(`jobs/${id}/report`)))),
        h("pre", null, job.command), faint(`in ${job.folder}, submitted ${date(job.submitted)}`), progress(job),
        (why ? why.reasons : [job.remark]).filter(Boolean).map((reason) => h("p", null, reason))),
      tiles({
        Succeeded: [count(job.succeeded), faint(` / ${count(job.total)}`)],
        Failed: count(job.failed),
        Running: count(job.running),
        Time: duration(job.seconds),
        "Time left": duration(job.seconds_left),
      }),
      report && usage(report),
      failures && card("Failures", job.failed > failures.tasks.length && faint(`the first ${failures.tasks.length} of ${count(job.failed)}`),
        failures.tasks.map((task) => output(job, task))));
    show(list,
      h("div", null, chosen && chosen.tasks.map((task) => output(job, task))),
      page.tasks.length ? taskTable(job, page.tasks) : empty("No task fits this choice."),
      h("div", { class: "row pager" },
        from > 1 && button("First", () => (from = 1)),
        page.next && button("Next", () => (from = page.next))));
  };
}
