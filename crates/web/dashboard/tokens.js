// Makes and revokes tokens.

import { get, post, request } from "./api.js";
import { button, card, choice, faint, field, form, h, show, table } from "./dom.js";

const MEANINGS = {
  viewer: "reads jobs, their output and workers",
  kits: "also runs kits on its own uploads, under a quota",
  submitter: "also runs any command as the workers' user",
  admin: "also manages workers, sites and tokens",
};

export function tokensPage(main) {
  const [made, list] = [h("div", { role: "status" }), h("div")];
  const create = async (holder) => {
    const { name, role, token } = await post("tokens", holder);
    show(made, h("p", null, `Copy the token for ${name} now; it cannot be shown again. It ${MEANINGS[role]}.`), h("pre", { tabindex: 0 }, token));
  };
  const revoke = (name) =>
    button("Revoke", () => request("DELETE", `tokens/${encodeURIComponent(name)}`), `Revoke ${name}? Whoever holds it is shut out at once.`);
  main.append(
    card("New token", null,
      form("Create", create, field("Name", { name: "name", required: true }, "long"), choice("Role", "role", Object.keys(MEANINGS))), made),
    card("Tokens", null, list));
  return async () => show(list, table(await get("tokens"), (it) => it.name,
    ["Name", (it) => it.name],
    ["Role", (it) => [it.role, faint(` ${MEANINGS[it.role]}`)]],
    ["", (it) => revoke(it.name), "number"]));
}
