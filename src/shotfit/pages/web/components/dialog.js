import { button, form, make } from "./dom.js";

/** A question in a box. It stays open, and says why, if `act` fails. Without `act` it only tells. */
export function ask({ title, body, verb, act, isRisky, dismiss }) {
  const problem = make("p.problem", { role: "alert" });
  const submit = act && make(`button.${isRisky ? "risky" : "primary"}`, {}, verb);
  const answer = async () => {
    submit.disabled = true;
    try {
      await act();
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
      submit.disabled = false;
    }
  };
  const cancel = button("", () => dialog.close(), dismiss ?? (act ? "Cancel" : "Close"));
  const dialog = make(
    "dialog.question",
    { ariaLabel: title, onclose: () => dialog.remove() },
    form("", answer, make("h2", {}, title), body, problem, make("div.actions", {}, cancel, submit)),
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const field = (label, control, hint) =>
  make("label.field", {}, make("span", {}, label), control, hint && make("small", {}, hint));

export const tickBox = (box, ...label) =>
  make("label.tick-box", {}, Object.assign(box, { type: "checkbox" }), make("span", {}, ...label));
