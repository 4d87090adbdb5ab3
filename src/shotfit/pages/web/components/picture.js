// A picture is { id, path, source, state, guesses: [[class, confidence]], mine, looks_like }.
// `mine` is the user's class, or null. `looks_like` is another class, if `mine` seems mistaken, and
// `objection` says so if it is a colleague who thinks that.
import { chance } from "./format.js";

export const isDecided = (picture) => picture.mine !== null && !isDoubted(picture);

export const isDoubted = (picture) => (picture.looks_like ?? null) !== null;

export const guessOf = (picture) => picture.guesses[0]?.[0] ?? null;

/** The class that its card shows, if any. */
export const classOf = (picture) => picture.mine ?? guessOf(picture);

/** Whether there is a label on it for the user to accept. */
export const isOffered = (picture) => !isDecided(picture) && classOf(picture) !== null;

/** A few words on where its label comes from, and why it may be doubtful. */
export function noteOn(picture, desk) {
  const [[guess, confidence] = [], [runnerUp] = []] = picture.guesses;
  if (picture.state === "changed" && !isDecided(picture)) return "File changed";
  if (isDoubted(picture) && picture.objection) return picture.objection;
  if (isDoubted(picture)) return `Looks like ${desk.nameOf(picture.looks_like)}`;
  if (picture.mine === desk.skipped) return "Needs no label";
  if (picture.mine !== null) {
    return (guess ?? picture.mine) === picture.mine ? "Yours" : `Yours, not ${desk.nameOf(guess)}`;
  }
  if (guess === undefined) return picture.state === "checking" ? (desk.awaited ?? "") : "";
  if (desk.isSearch) return `Match ${confidence.toFixed(3)}`;
  if (picture.state === "known") return "Known";
  if (picture.state === "assured") return "Assured";
  if (picture.state === "sure") return `${chance(confidence)} sure`;
  if (picture.state === "like none") return "A poor match";
  if (picture.reason === "not assured") return `${chance(confidence)}, not assured`;
  return `${chance(confidence)}, or ${runnerUp === undefined ? "another" : desk.nameOf(runnerUp)}`;
}
