// The annotator's view: the completer under a bar of steps.

import { Completer } from "./completer.js";
import { h, mount } from "./shared.js";
import { StepBar } from "./stepping.js";

class Annotator extends Completer {
  #shownPage = null;
  /** From leaving a picture until the next is shown: its text. The box then holds what is typed ahead. */
  #outgoing = null;
  #leftOver = "";

  constructor(model) {
    super(model);
    this.bar = new StepBar(this.link, this);
    // After a click on the picture, typing still belongs in the box.
    this.root.addEventListener("keydown", ({ target, key, ctrlKey, metaKey }) => {
      if (target === this.root && (key.length === 1 || key === "Backspace") && !ctrlKey && !metaKey) this.focus();
    });
    this.bar.attachTo(this.root);
    this.root.setAttribute("aria-label", "Caption annotator");
    this.editor.input.addEventListener("compositionend", () => this.receive());
  }

  get answered() {
    return this.#outgoing === null ? super.answered : null;
  }

  submit() {
    this.report();
    if (this.#outgoing === null) this.bar.leave("submit");
  }

  focus() {
    (this.editor.input.closest("[hidden]") ? this.root : this.editor.input).focus({ preventScroll: true });
  }

  onLeave() {
    this.#outgoing = this.editor.input.value;
    this.#leftOver = "";
    this.editor.write({ value: "", caret: 0 });
    this.draw();
  }

  report(selection) {
    if (this.#outgoing === null) super.report(selection);
    else this.draw();
  }

  receive() {
    const hasTurned = this.#shownPage !== null && this.#shownPage !== this.link.state.page;
    if (this.#outgoing !== null && (this.bar.isLeaving || this.editor.isComposing)) return this.draw();
    const hadFocus = this.root.contains(document.activeElement);
    this.#shownPage = this.link.state.page;
    if (this.#outgoing !== null) this.arrive(hasTurned);
    else if (hasTurned) this.restart(); // Or the last image's text could pass for typing that Python has yet to read.
    super.receive();
    if (hasTurned && hadFocus) this.focus();
  }

  /** What was typed ahead goes after the text that Python has, which is the old one if it could not be saved. */
  arrive(hasTurned) {
    const { input } = this.editor;
    const { value: typed, selectionStart, selectionEnd } = input;
    this.#outgoing = null;
    this.restart();
    if (this.link.state.steps.finished) this.#leftOver = typed.trim();
    else if (typed) {
      const before = input.value + (hasTurned || !input.value ? "" : " ");
      input.value = before + typed;
      input.setSelectionRange(before.length + selectionStart, before.length + selectionEnd);
      this.report();
    }
  }

  draw() {
    super.draw();
    const { finished } = this.link.state.steps;
    const isWaiting = this.#outgoing !== null;
    this.root.querySelector(".cc-body").hidden = finished && !isWaiting;
    const note = (text, isShown) => h("div.cc-note", { class: !isShown && "cc-if-lost" }, text);
    this.bar.draw(
      !isWaiting && this.editor.input.value.trim() !== "",
      this.#outgoing && note(`Not saved yet: ${this.#outgoing}`, this.link.isStalled),
      this.#leftOver && note(`Typed after the last picture, and not saved: ${this.#leftOver}`, true),
      finished && this.link.state.notice && h("div.cc-error", { role: "alert" }, this.link.state.notice),
    );
  }
}

export default mount(Annotator);
