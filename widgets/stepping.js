// The bar of the annotator and the rater: where one is, and the ways to go on.

import { button, h, keyHint, patch } from "./shared.js";

export class StepBar {
  #isLeaving = false;

  /** `onSubmit` calls `leave("submit", …)` if there is something to save. `onLeave` redraws the widget. */
  constructor(link, onSubmit, onLeave) {
    Object.assign(this, { link, onSubmit, onLeave });
    this.element = h("div.cc-steps");
  }

  /** True from a click until Python has saved and turned the page. */
  get isLeaving() {
    return (this.#isLeaving &&= !this.link.hasCaughtUp);
  }

  leave(kind, fields = {}) {
    if (this.isLeaving) return;
    this.link.send(kind, fields);
    this.#isLeaving = true;
    this.onLeave();
  }

  listenTo(root) {
    const onKey = (event) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.isComposing) return;
      event.preventDefault();
      if (!event.repeat && !this.link.state.steps.finished) this.onSubmit();
    };
    root.addEventListener("keydown", onKey);
  }

  draw(canSubmit) {
    const { place, tally, badge, first, finished } = this.link.state.steps;
    const action = (classes, label, act, isOff) => button(classes, label, () => isOff || act(), { "aria-disabled": isOff });
    const saving = this.link.isStalled ? "Not saved yet: waiting for the kernel…" : "Saving…";
    patch(
      this.element,
      h("span.cc-place", { role: "status" }, h("strong", {}, place), badge && h("span.cc-chip", {}, badge)),
      h(this.isLeaving ? "span.cc-busy" : "span.cc-hint", {}, this.isLeaving ? saving : tally),
      h("span.cc-keys", {}, !finished && keyHint(/Mac/.test(navigator.platform) ? "⌘ Enter" : "Ctrl Enter", "submit")),
      action("cc-button", "Back", () => this.leave("back"), first),
      action("cc-button", "Skip", () => this.leave("skip"), finished),
      action("cc-button.cc-primary", "Submit", () => this.onSubmit(), finished || !canSubmit),
    );
  }
}
