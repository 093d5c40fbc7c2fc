import { h } from "./dom.js";
import { button, failure, toast } from "./parts.js";

/**
 * Shows what an action would do, and only then lets it be confirmed.
 * `plan` gives the content, or throws if the action cannot be done. `act` does it, and says what happened.
 */
export async function confirmPlan({ title, verb, plan, act }) {
  const [body, trouble] = [h("div.stack", { "aria-live": "polite" }, h("p.muted", "Working out the plan…")), h("div")];
  const confirm = button(verb, carryOut, ".primary");
  const dialog = h(
    "dialog.card",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("div.stack", h("h2", title), body, trouble, h("footer.row", button("Cancel", () => dialog.close()), confirm)),
  );

  async function carryOut() {
    confirm.disabled = true;
    try {
      toast(await act());
      dialog.close();
      dispatchEvent(new Event("changed"));
    } catch (error) {
      trouble.replaceChildren(failure(error));
      confirm.disabled = false;
    }
  }

  confirm.disabled = true;
  document.body.append(dialog);
  dialog.showModal();
  try {
    body.replaceChildren(h("div.stack", await plan()));
    confirm.disabled = false;
  } catch (error) {
    body.replaceChildren(failure(error));
  }
}
