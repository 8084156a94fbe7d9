// The admin API, and the page's own addresses. The tenant filter follows every link and call.

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function here() {
  const [path, query] = location.hash.slice(2).split("?");
  const [page, id = ""] = path.split("/");
  return { page, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

function address(path, query) {
  const given = Object.entries({ tenant: here().query.tenant, ...query }).filter(([, value]) => value);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const link = (path, query) => address(`#/${path}`, query);

export const get = async (path, query) => (await fetchOk(path, query)).json();

export async function fetchOk(path, query) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(address(`v1/${path}`, query), {
    headers: token ? { authorization: `Bearer ${token}` } : {},
  });
  if (response.ok) return response;
  const { detail, error } = await response.json().catch(() => ({}));
  const message = error?.message ?? detail?.[0]?.msg ?? detail ?? `The proxy answered ${response.status}.`;
  throw new ApiError(response.status, message);
}
