// The bar of the annotator and the rater: where one is, and the ways to go on.

import { button, h, keyHint, patch, singleClick } from "./shared.js";

function unreadableList(problems) {
  if (!problems?.length) return null;
  const title = "Left out, because they could not be read:";
  const list = h("ul.cc-unreadable", { tabindex: 0, "aria-label": title }, problems.map((problem) => h("li", {}, problem)));
  return h("div.cc-note", {}, title, list);
}

export class StepBar {
  #isLeaving = false;
  #refusal = "";

  /** `view` has `focus` and `go(kind)`, which calls `leave`, at once or when the moves before it are made. */
  constructor(link, view) {
    Object.assign(this, { link, view });
    this.element = h("div.cc-steps");
    this.notes = h("div.cc-notes");
    this.unreadable = h("div.cc-notes");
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
    this.link.send(kind, fields);
    this.#isLeaving = true;
    this.#refusal = "";
  }

  /** Say why nothing was submitted. With "", say it no more. */
  refuse(reason) {
    this.#refusal = reason;
    this.view.draw();
  }

  /**
   * The notes go last, so that one that turns up does not move what someone is typing in.
   * The bar is drawn at the top, but follows the task, so that Tab goes from there to Submit.
   */
  attachTo(root) {
    root.append(this.element, this.notes, this.unreadable);
    patch(this.unreadable, unreadableList(this.link.content.unreadable));
    const onKey = (event) => {
      if (event.key === " " && document.activeElement === root) event.preventDefault(); // It would scroll.
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.isComposing) return;
      event.preventDefault();
      if (!event.repeat && (this.isLeaving || !this.link.state.steps.finished)) this.view.go("submit");
    };
    root.addEventListener("keydown", onKey);
  }

  draw(canSubmit, ...extras) {
    const { place, tally, badge, first, finished, looseEnds, notes } = this.link.state.steps;
    const action = (label, title, hasNowhereToGo, isReady = true) => {
      const isOff = hasNowhereToGo && !this.isLeaving; // Where the page will be by then is not known.
      const onclick = () => {
        if (!isOff) this.view.go(label.toLowerCase()); // If it is not ready, the view says why.
        this.view.focus(); // Left on the button, the next space would press it again.
      };
      // Going back and forth changes nothing, so quick clicks there all count.
      const handler = ["Back", "Next"].includes(label) ? onclick : singleClick(onclick);
      const classes = label === "Submit" ? "cc-button.cc-primary" : "cc-button";
      return button(classes, label, handler, { title, "aria-disabled": isOff || !isReady });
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
      action("Submit", "Save, and go on", finished, canSubmit),
      action("Skip", "Set this one aside", finished),
      action("Next", "The one after this", finished),
      action("Back", "The one before this", first),
      action("Review", "The next one that you skipped, or began and did not submit", !looseEnds),
      h("span.cc-keys", {}, keyHint(/Mac/.test(navigator.platform) ? "⌘ Enter" : "Ctrl Enter", "submit")),
    );
    patch(this.element, where, ways);
    const refusal = this.#refusal && h("div.cc-error", { role: "alert" }, this.#refusal);
    patch(this.notes, refusal, extras, notes.map((note) => h("div.cc-note", {}, note)));
  }
}
