// What the home page and a project's Settings both need to open a project.
import { field } from "../components/dialog.js";
import { button, make } from "../components/dom.js";
import { choose } from "./chooser.js";

/**
 * Goes to a page of the app. Every address starts with the token.
 * @param {string} place
 */
export const goTo = (place) => location.assign(`/${location.pathname.split("/")[1]}/${place}`);

/**
 * The choice of the pretrained model, by the languages that it reads.
 * @param {Record<string, string>} models
 * @param {string} [current]
 * @returns {[HTMLElement, HTMLSelectElement]}
 */
export function modelChoice(models, current) {
  const select = make("select", { ariaLabel: "Model" });
  /** @param {string} value */
  const offer = (value, selected = true) =>
    select.append(make("option", { value, selected }, models[value] ?? value));
  for (const name of Object.keys(models)) offer(name, name === current);
  if (current && !(current in models)) offer(current);
  const fromDisk = () =>
    choose({ title: "The folder that holds the model", onFolder: ({ path }) => offer(path) });
  const control = make("div.joined", {}, select, button("", fromDisk, "From a folder"));
  const hint =
    "By the language of your class names and searches. It is downloaded once: " +
    "0.8 GB for English, and 1.5 GB for many languages.";
  return [field("Model", control, hint), select];
}
