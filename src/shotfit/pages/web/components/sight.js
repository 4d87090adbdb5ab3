// What the user has had before their eyes, and for how long. Only that may be given a label.

/** Milliseconds for one picture: a key that bounces, or is hit twice, is quicker. */
export const GLANCE = 250;
/** Milliseconds for a screenful. */
export const LOOK = 1000;

const TICK = 50;
const MOST_OF_IT = 0.6;

/** @type {WeakMap<Element, number>} How much of each must show. */
const shares = new WeakMap();
/** @type {Map<Element, number>} When each one that touches the window came into sight. */
const since = new Map();

const observer = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (!isIntersecting) since.delete(target);
    else if (!since.has(target)) since.set(target, Infinity);
  }
});

/** @param {Element} element */
export function watch(element, share = MOST_OF_IT) {
  shares.set(element, share);
  observer.observe(element);
}

/**
 * Starts its clock again, for an image that is given another picture.
 * @param {Element} element
 */
export function forget(element) {
  if (since.has(element)) since.set(element, Infinity);
}

/**
 * For a picture that was seen, and is brought back after a moment away.
 * @param {Element} element
 */
export function recall(element) {
  since.set(element, performance.now() - GLANCE);
}

/**
 * Whether enough of it lies in the window, loaded or not.
 * @param {Element} element
 */
export function isInWindow(element) {
  const own = element.getBoundingClientRect();
  const frame = (element.closest("dialog, .scroller") ?? element).getBoundingClientRect();
  const [top, bottom] = [Math.max(frame.top, 0), Math.min(frame.bottom, innerHeight)];
  const height = Math.min(own.bottom, bottom) - Math.max(own.top, top);
  return height > 0 && height >= (shares.get(element) ?? 1) * Math.min(own.height, bottom - top);
}

/**
 * Whether it is about to give way to another list.
 * @param {Element} element
 */
export const isLoading = (element) => element.closest("[aria-busy=true]") !== null;

/** @param {Element} element */
function isShown(element) {
  const isBlank =
    element instanceof HTMLImageElement && !(element.complete && element.naturalWidth);
  return !isBlank && !isLoading(element) && isInWindow(element);
}

/**
 * Whether it is in sight now, and has been for this long.
 * @param {Element} element
 * @param {number} milliseconds
 */
export const hasSeen = (element, milliseconds) =>
  performance.now() - (since.get(element) ?? Infinity) >= milliseconds && isShown(element);

setInterval(() => {
  const now = performance.now();
  const dialog = [...document.querySelectorAll("dialog[open]")].at(-1);
  for (const [element, start] of since) {
    // What was looked at before a dialog covered it stays so, but nothing is seen behind one.
    const isCovered = document.hidden || (dialog && !dialog.contains(element));
    const counts = isCovered ? now - start >= LOOK : isShown(element);
    since.set(element, counts ? Math.min(start, now) : Infinity);
  }
}, TICK);
