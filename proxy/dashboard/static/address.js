// The dashboard's own addresses, #/PAGE/ID?QUERY. The tenant filter follows every link and call.

export function here() {
  const [path, query] = location.hash.slice(2).split("?");
  const [page, id = ""] = path.split("/");
  return { page, id, query: Object.fromEntries(new URLSearchParams(query)) };
}

export function withQuery(path, query) {
  const given = Object.entries({ tenant: here().query.tenant, ...query }).filter(([, value]) => value != null);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const link = (path, query) => withQuery(`#/${path}`, query);

/** This page with a changed query, from the start of its list. */
export function changed(change) {
  const { page, id, query } = here();
  return link(id ? `${page}/${id}` : page, { ...query, page: null, before: null, ...change });
}

// `of` names the tenant that owns one thing, without filtering the other pages by it.
export const ownerIn = (query) => ({ tenant: query.of ?? query.tenant });
export const conversationLink = ({ conversation, tenant }, call) => link(`conversation/${conversation}`, { of: tenant, call });
export const checkpointLink = (id, tenant) => link(`checkpoint/${encodeURIComponent(id)}`, { of: tenant });
export const requestLink = ({ plan, time, tenant }) => link(`request/${plan}`, { of: tenant, time });

/** Our own calls can share the id of a client's plan. */
export const callKey = ({ plan, time }) => `${plan}@${time}`;
