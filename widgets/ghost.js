// Grey text, drawn on a copy that lies over the text box. It pushes the rest of the text aside, so the mouse
// has to be matched to what is seen and not to the box's own, hidden text.

import { h, patch } from "./shared.js";

export class Ghost {
  element = h("div.cc-copy", { "aria-hidden": true, dir: "auto" });
  #anchor = null; // Where the last press was, unless the browser handled it.
  #letter = 0; // The letter under that press.
  #drag = null;

  constructor(input, onChange) {
    Object.assign(this, { input, onChange });
    input.addEventListener("mousedown", (event) => this.#onPress(event));
    input.addEventListener("beforeinput", () => this.#release());
  }

  show(left, ghost, right) {
    if (this.#drag) return; // The text must not move under the mouse.
    this.element.parentNode.classList.toggle("cc-haunted", ghost !== "");
    // A final line break takes up a line only with something after it.
    const parts = [h("span", {}, left), h("span.cc-caret"), h("span.cc-ghost", {}, ghost), h("span", {}, right), "\u200b"];
    patch(this.element, parts);
  }

  #onPress(event) {
    if (event.button !== 0) return;
    const { input } = this;
    const [, , ghost, after] = this.element.children;
    // The first click of a double click moves the grey text, so the second goes by where the first was.
    if (event.detail < 2) this.#anchor = ghost.textContent && after.textContent ? this.#offsetAt(event) : null;
    if (this.#anchor === null) return;
    event.preventDefault();
    input.focus({ preventScroll: true });
    if (event.detail < 2) this.#startDrag(event);
    else if (event.detail > 2) input.select();
    else {
      const words = new Intl.Segmenter(undefined, { granularity: "word" }).segment(input.value);
      const { index, segment } = words.containing(this.#letter) ?? { index: 0, segment: "" };
      input.setSelectionRange(index, index + segment.length);
    }
    this.onChange();
  }

  #startDrag(event) {
    const { input } = this;
    const anchor = event.shiftKey ? input.selectionEnd : this.#anchor;
    this.#letter = this.#nearest(event).start;
    const select = (moved) => {
      const ends = [anchor, this.#offsetAt(moved)];
      const [start, end] = [Math.min(...ends), Math.max(...ends)];
      input.setSelectionRange(start, end, ends[1] < anchor ? "backward" : "forward");
      CSS.highlights?.set("cc-dragged", new Highlight(this.#range(start, end)));
    };
    this.#drag = new AbortController();
    window.addEventListener("mousemove", select, { capture: true, signal: this.#drag.signal });
    window.addEventListener("mouseup", () => this.#release(), { capture: true, signal: this.#drag.signal });
    select(event);
  }

  #release() {
    if (!this.#drag) return;
    this.#drag.abort();
    this.#drag = null;
    CSS.highlights?.delete("cc-dragged");
    this.onChange();
  }

  /** The part of the copy between two offsets of the box's text. */
  #range(start, end) {
    const [before, , , after] = this.element.children;
    const caret = before.textContent.length;
    const inAfter = (offset) => [after.firstChild, Math.min(offset - caret, after.textContent.length)];
    const range = new Range();
    range.setStart(...(start < caret ? [before.firstChild, start] : inAfter(start)));
    range.setEnd(...(end <= caret && start < caret ? [before.firstChild, end] : inAfter(end)));
    return range;
  }

  /** Each letter of the copy, with its offsets and where it is drawn. */
  #letters() {
    const [before, , , after] = this.element.children;
    return Array.from(new Intl.Segmenter().segment(before.textContent + after.textContent), ({ index, segment }) => {
      const end = index + segment.length;
      return { start: index, end, box: this.#range(index, end).getBoundingClientRect() };
    });
  }

  #nearest({ clientX, clientY }) {
    const distance = ({ box }) =>
      Math.max(box.left - clientX, clientX - box.right, 0) +
      1000 * Math.round(Math.abs((box.top + box.bottom) / 2 - clientY) / (1.5 * box.height || 1));
    return this.#letters().reduce((best, letter) => (distance(letter) < distance(best) ? letter : best));
  }

  #offsetAt(event) {
    const { start, end, box } = this.#nearest(event);
    const isOnTheLeft = event.clientX < (box.left + box.right) / 2;
    return isOnTheLeft === this.element.matches(":dir(ltr)") ? start : end;
  }
}
