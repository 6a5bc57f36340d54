// The bar of the annotator and the rater: where one is, and the ways to go on.

import { button, h, keyHint, patch, singleClick } from "./shared.js";

export class StepBar {
  #isLeaving = false;

  /** `view` has `focus`, `onLeave`, and `submit`, which calls `leave("submit", …)` if there is something to save. */
  constructor(link, view) {
    Object.assign(this, { link, view });
    this.element = h("div.cc-steps");
    this.notes = h("div.cc-notes");
    // The second press of a double click must not take the focus from where the first click put it.
    this.element.onmousedown = (event) => {
      if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
    };
  }

  /** True from a click until Python has saved and turned the page. */
  get isLeaving() {
    return (this.#isLeaving &&= !this.link.hasCaughtUp);
  }

  leave(kind, fields = {}) {
    if (this.isLeaving) return;
    this.link.send(kind, fields);
    this.#isLeaving = true;
    this.view.onLeave();
  }

  /** The notes go last, so that one that turns up does not move what someone is typing in. */
  attachTo(root) {
    root.prepend(this.element);
    root.append(this.notes);
    const onKey = (event) => {
      if (event.key === " " && document.activeElement === root) event.preventDefault(); // It would scroll.
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.isComposing) return;
      event.preventDefault();
      if (!event.repeat && !this.link.state.steps.finished) this.view.submit();
    };
    root.addEventListener("keydown", onKey);
  }

  draw(canSubmit, ...extras) {
    const { place, tally, badge, first, finished, looseEnds, notes } = this.link.state.steps;
    const action = (label, title, isOff, act = () => this.leave(label.toLowerCase())) => {
      const onclick = () => {
        if (!isOff) act();
        this.view.focus(); // Left on the button, the next space would press it again.
      };
      // Going back and forth changes nothing, so quick clicks there all count.
      const handler = ["Back", "Next"].includes(label) ? onclick : singleClick(onclick);
      const classes = label === "Submit" ? "cc-button.cc-primary" : "cc-button";
      return button(classes, label, handler, { title, "aria-disabled": isOff });
    };
    const saving = this.link.isStalled ? "Not saved yet: waiting for the kernel…" : "Saving…";
    const where = h(
      "div.cc-where",
      {},
      h("span.cc-place", { role: "status" }, h("strong", {}, place), badge && h("span.cc-chip", {}, badge)),
      h(this.isLeaving ? "span.cc-busy" : "span.cc-hint", {}, this.isLeaving ? saving : tally),
    );
    const ways = h(
      "div.cc-ways",
      {},
      h("span.cc-keys", {}, keyHint(/Mac/.test(navigator.platform) ? "⌘ Enter" : "Ctrl Enter", "submit")),
      action("Review", "The next one that you skipped, or edited and did not submit", !looseEnds),
      action("Back", "The one before this", first),
      action("Next", "The one after this", finished),
      action("Skip", "Set this one aside", finished),
      action("Submit", "Save, and go on", finished || !canSubmit, () => this.view.submit()),
    );
    patch(this.element, where, ways);
    patch(this.notes, notes.map((note) => h("div.cc-note", {}, note)), extras);
  }
}
