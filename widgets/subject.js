// What the picture shows: the model's guesses, and a box to correct them.

import { button, h, patch, progress, singleClick } from "./shared.js";

export class SubjectRow {
  #isTyped = false;

  /** `choose` takes a subject, or null to let the model guess. */
  constructor(choose, retry) {
    Object.assign(this, { choose, retry });
    this.guesses = h("span.cc-parts");
    this.remark = h("span.cc-parts");
    this.box = h("input", {
      type: "text",
      dir: "auto",
      placeholder: "Something else…",
      "aria-label": "Subject",
      oninput: () => (this.#isTyped = true),
      onblur: () => this.commit(),
      onkeydown: (event) => void (event.key === "Enter" && !event.isComposing && event.keyCode !== 229 && this.commit()),
    });
    const parts = [h("span.cc-hint", {}, "Pictured"), this.guesses, this.box, this.remark];
    this.element = h("div.cc-pictured", { role: "group", "aria-label": "What is pictured" }, parts);
  }

  commit() {
    if (!this.#isTyped) return;
    this.#isTyped = false;
    this.choose(this.box.value.trim() || null);
  }

  draw({ pictured, subject }) {
    if (!pictured) this.commit();
    this.element.hidden = !pictured;
    if (!pictured) return;
    if (!this.#isTyped && this.box.value !== (subject ?? "")) this.box.value = subject ?? "";
    const chips = pictured.guesses.map(([guess, probability]) => {
      const label = [guess, " ", h("span.cc-hint", {}, `${Math.round(100 * probability)}%`)];
      const toggle = singleClick(() => this.choose(guess === subject ? null : guess));
      return button("cc-offer", label, toggle, { "aria-pressed": guess === subject });
    });
    patch(this.guesses, chips);
    const doubt = pictured.isDoubtful && subject === null && h("span.cc-doubt", {}, "Doubtful: check the picture");
    patch(this.remark, doubt, progress(pictured, this.retry));
  }
}
