// Calls the service. The token stays in this tab, and travels only in a header.

const ROLES = ["viewer", "kits", "submitter", "admin"];

export const session = { me: null };

export const keepToken = (token) => sessionStorage.setItem("token", token);
export const hasToken = () => Boolean(sessionStorage.getItem("token"));
export const may = (role) => ROLES.indexOf(session.me.role) >= ROLES.indexOf(role);

export async function request(method, path, body) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}`, "Content-Type": "application/json" };
  const response = await fetch(`api/v1/${path}`, { method, headers, body: body && JSON.stringify(body) });
  if (response.ok) return response;
  const { error, help } = await response.json();
  throw Object.assign(new Error(help ? `${error}; ${help}` : error), { status: response.status });
}

export const get = async (path) => (await request("GET", path)).json();
export const post = async (path, body) => (await request("POST", path, body)).json();
