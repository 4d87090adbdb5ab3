// Requests to the server. Every address is relative, and so starts with the page's token.

const STOPPED =
  "shotfit is not running. All that this page shows as decided is saved. " +
  "Start shotfit teach again, and open the address that it prints.";

async function post(address, body) {
  const response = await fetch(address, { method: "POST", body }).catch(() => null);
  if (!response || response.status === 403) throw new Error(STOPPED);
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

const ask = async (address, values) => (await post(address, JSON.stringify(values))).json();

/** Calls the function of this name in app/routes.py. */
export const call = (name, values = {}) => ask(`api/${name}`, values);

/** The key keeps a request that the browser sends twice from counting twice. */
export const send = (name, values) => ask(`decide/${name}?key=${crypto.randomUUID()}`, values);

/** Sends a file, or fetches one, or both. Blank settings are left out. */
export function transfer(name, settings = {}, file = null) {
  const given = Object.entries({ ...settings, name: file?.name }).filter(([, value]) => value);
  return post(`files/${name}?${new URLSearchParams(given)}`, file);
}

export const pictureOf = (card) => ({
  ...card,
  source: `pictures/${card.id}`,
  large: `pictures/${card.id}?large`,
});

export const pictures = async (name, values) => (await call(name, values)).map(pictureOf);
