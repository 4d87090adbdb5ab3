// Long work on the server: starting it, following it, and showing what came of it.
import { button, make } from "../components/dom.js";
import { number } from "../components/format.js";
import { call, transfer } from "./api.js";

/**
 * @typedef {object} Job
 * @property {number} id
 * @property {string} kind
 * @property {string} title
 * @property {number} revision
 * @property {number} done
 * @property {number} total
 * @property {"running" | "done" | "failed" | "cancelled"} state
 * @property {string} words
 * @property {string[]} notes
 * @property {string | null} file
 * @property {any} [value]
 */

/** The latest job of each kind, whichever tab began it. */
export const jobs = {
  /** @type {Map<string, Job>} */
  latest: new Map(),
  onChange: () => {},
};

/** @param {Job} job */
export function notice(job) {
  const known = jobs.latest.get(job.kind);
  const isStale =
    known && (known.id > job.id || (known.id === job.id && known.state !== "running"));
  if (!job.kind || isStale) return;
  jobs.latest.set(job.kind, job);
  jobs.onChange();
}

/** @param {number} id */
export const cancel = (id) => call("cancel", { id });

/**
 * Gives the number by which requests then name the file.
 * @param {File} file
 * @returns {Promise<number>}
 */
export const upload = async (file) =>
  (await transfer("upload", {}, /** @type {any} */ (file))).json();

/** @param {Job} job */
const fileLink = ({ id, file }) =>
  make("a", { href: `files/results/${id}`, download: file }, "Download it again");

/**
 * Resolves when the job has ended, however it did. A file that it made is downloaded.
 * @param {number} id
 * @param {(job: Job) => void} [onProgress]
 * @returns {Promise<Job>}
 */
export async function follow(id, onProgress) {
  for (;;) {
    /** @type {Job} */
    const job = await call("job", { id });
    notice(job);
    if (job.state !== "running") {
      if (job.file) fileLink(job).click();
      return job;
    }
    onProgress?.(job);
  }
}

/**
 * The same for a dialog, which shows a failure itself and cancels the job by closing.
 * @param {number} id
 * @param {HTMLElement} dialog
 * @param {(job: Job) => void} [onProgress]
 */
export async function waitFor(id, dialog, onProgress) {
  const stop = () => cancel(id);
  if (!dialog.isConnected) stop();
  dialog.addEventListener("close", stop);
  const job = await follow(id, onProgress).finally(() => dialog.removeEventListener("close", stop));
  if (job.state !== "done") throw new Error(job.words);
  return job;
}

/** A bar with its words. It is hidden while it is shown no job. */
export function progressBar(canCancel = true) {
  const [bar, words] = [make("progress"), make("span")];
  const stop = button(".quiet", null, "Cancel");
  const element = make("div.job", { hidden: true }, words, bar, canCancel && stop);
  /** @param {Job} [job] */
  function show(job) {
    element.hidden = job?.state !== "running";
    if (!job) return;
    const count = job.total ? `: ${number(job.done)} of ${number(job.total)}` : "";
    words.textContent = job.title + count;
    bar.ariaLabel = job.title;
    if (job.total) bar.value = job.done / job.total;
    else bar.removeAttribute("value");
    stop.onclick = () => cancel(job.id);
  }
  return { element, show };
}

/**
 * What came of a job that has ended.
 * @param {Job} [job]
 */
export const outcome = (job) =>
  job && job.state !== "running"
    ? [
        make(
          job.state === "failed" ? "p.problem" : "p.done",
          {},
          job.words,
          " ",
          job.file && fileLink(job),
        ),
        ...job.notes.slice(0, 8).map((note) => make("p.soft", {}, note)),
      ]
    : [];
