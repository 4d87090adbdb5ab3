// Requests to the server. Every address is relative, and so starts with the page's token.

const STOPPED =
  "shotfit is not running. All that this page shows as decided is saved. " +
  "Start shotfit again, from its icon or as you did before.";

async function post(address, body) {
  const response = await fetch(address, { method: "POST", body }).catch(() => null);
  if (!response || response.status === 403) throw new Error(STOPPED);
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

const ask = async (address, values) => (await post(address, JSON.stringify(values))).json();

/** The id of the field that is on the screen, which a request is about unless it names another. */
export const shown = { field: null };

const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value));

/** Calls the function of this name in app/routes.py. */
export const call = (name, values = {}, field = /** @type {number | null} */ (shown.field)) =>
  ask(`api/${name}?${query({ field })}`, values);

/** The key keeps a request that the browser sends twice from counting twice. */
export const send = (name, values, field) => ask(`decide/${name}?${query({ field, key: crypto.randomUUID() })}`, values);

/** Sends a file, or fetches one, or both. Blank settings are left out. */
export function transfer(name, settings = {}, file = null) {
  return post(`files/${name}?${query({ field: shown.field, ...settings, name: file?.name })}`, file);
}

export const pictureOf = (card) => ({
  ...card,
  source: `pictures/${card.id}`,
  large: `pictures/${card.id}?large`,
});

export const pictures = async (name, values, field) => (await call(name, values, field)).map(pictureOf);
