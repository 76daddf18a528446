// Signs in, picks the page, and refreshes it each second while it can be seen.

import { get, hasToken, keepToken, may, session } from "./api.js";
import { clusterPage } from "./cluster.js";
import { card, complain, empty, field, form, h, show } from "./dom.js";
import { equilibriumPage } from "./equilibrium.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";
import { tokensPage } from "./tokens.js";

const PAGES = [
  { path: "", title: "Jobs", make: jobsPage, isOffered: () => true },
  { path: "cluster", title: "Cluster", make: clusterPage, isOffered: () => true },
  { path: "equilibrium", title: "Equilibrium", make: equilibriumPage, isOffered: () => session.me.chem && may("kits") },
  { path: "tokens", title: "Tokens", make: tokensPage, isOffered: () => !session.me.run && may("admin") },
];
const [main, nav, who, theme, signOut] = ["main", "nav", "#who", "#theme", "#sign-out"].map((it) => document.querySelector(it));

// A page fills `main`, and gives a function that brings it up to date.
let refreshPage = null;
let timer;

async function refresh() {
  clearTimeout(timer);
  if (document.hidden || !hasToken()) return;
  try {
    if (!session.me) {
      const [me, description] = await Promise.all([get("me"), fetch("openapi.json").then((it) => it.json())]);
      session.me = { ...me, chem: "/api/v1/chem/equilibrium" in description.paths };
    }
    refreshPage ??= openPage();
    await refreshPage();
    complain("contact", "");
  } catch (error) {
    if (error.status === 401) return askForToken(error.message);
    const silence = session.me?.run ? "The run has ended." : "The head does not answer; trying again.";
    complain("contact", error.status ? error.message : `${silence} This page shows what was last known.`);
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, 1000);
}

function openPage() {
  const [, path = "", job] = location.hash.split("/");
  const offered = PAGES.filter((page) => page.isOffered());
  const page = offered.find((page) => page.path === path) ?? offered[0];
  show(nav, offered.map((it) => h("a", { href: `#/${it.path}`, "aria-current": it === page && "page" }, it.title)));
  who.textContent = `${session.me.name} on ${session.me.host}`;
  signOut.hidden = false;
  document.title = `${job ? `Job ${job}` : page.title} · oarsman`;
  main.replaceChildren();
  return job ? jobPage(main, encodeURIComponent(job)) : page.make(main);
}

function askForToken(cause) {
  keepToken("");
  [session.me, refreshPage, who.textContent, signOut.hidden] = [null, null, "", true];
  show(nav);
  complain("contact", cause);
  const token = field("Token", { name: "token", type: "password", required: true, pattern: "\\s*\\w+\\s*" });
  main.replaceChildren(h("div", { class: "narrow" }, card("Sign in", null,
    form("Sign in", (given) => keepToken(given.token.trim()), token),
    empty("Open the link that the head printed when it started, or make a token:", "oarsman token create me --role viewer"))));
  token.lastChild.focus();
}

function navigate() {
  if (location.hash.startsWith("#token=")) {
    keepToken(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/");
    session.me = null;
  }
  refreshPage = null;
  complain("trouble", "");
  if (hasToken()) refresh();
  else askForToken("");
}

function setTheme(chosen) {
  const isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  if (chosen) localStorage.theme = document.documentElement.dataset.theme = chosen;
  theme.textContent = isDark ? "Light" : "Dark";
}

theme.onclick = () => setTheme(theme.textContent.toLowerCase());
signOut.onclick = () => askForToken("");
addEventListener("hashchange", () => {
  main.focus({ preventScroll: true });
  navigate();
});
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", refresh);
setTheme(localStorage.theme);
navigate();
