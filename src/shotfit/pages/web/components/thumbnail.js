// Pictures load only as they near the screen, and a few at a time. A browser opens just six
// connections, and a decision must never queue behind pictures that are slow to decode.
import { make } from "./dom.js";
import { fileName } from "./format.js";

const AT_ONCE = 4;
const waiting = new Set();
let loading = 0;

const nearing = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) waiting.add(target);
      else waiting.delete(target);
    }
    loadSome();
  },
  { rootMargin: "600px", scrollMargin: "600px" },
);

function loadSome() {
  for (const image of waiting) {
    if (loading === AT_ONCE) return;
    waiting.delete(image);
    nearing.unobserve(image);
    loading += 1;
    image.onload = image.onerror = (event) => {
      image.className = event.type === "load" ? "" : "missing";
      loading -= 1;
      loadSome();
    };
    image.src = image.dataset.source;
  }
}

export function thumbnail({ source, path }, alt = fileName(path)) {
  const image = make("img", { alt, draggable: false });
  if (source.startsWith("data:")) return Object.assign(image, { src: source });
  image.className = "waiting";
  image.dataset.source = source;
  nearing.observe(image);
  return image;
}

/** The small picture at once, and the large one when it has come. */
export function showLarge(image, { source, large, path }) {
  Object.assign(image, { src: source, alt: fileName(path) });
  const shown = image.src;
  if (large) make("img", { src: large, onload: () => image.src === shown && (image.src = large) });
}
