// The annotator's view: the completer under a bar of steps.

import { Completer } from "./completer.js";
import { mount } from "./shared.js";
import { StepBar } from "./stepping.js";

class Annotator extends Completer {
  #shownPage = null;

  constructor(model) {
    super(model);
    const submit = () => {
      this.report();
      this.bar.leave("submit");
    };
    this.bar = new StepBar(this.link, submit, () => this.draw());
    this.bar.listenTo(this.root);
    this.root.setAttribute("aria-label", "Caption annotator");
    this.root.prepend(this.bar.element);
  }

  receive() {
    const { page } = this.link.state;
    const hasTurned = this.#shownPage !== null && this.#shownPage !== page;
    this.#shownPage = page;
    if (hasTurned) this.restart(); // Or the last image's text could pass for typing that Python has yet to read.
    super.receive();
    if (hasTurned && this.root.contains(document.activeElement)) this.editor.input.focus({ preventScroll: true });
  }

  draw() {
    super.draw();
    this.editor.input.readOnly = this.bar.isLeaving;
    this.root.querySelector(".cc-body").hidden = this.link.state.steps.finished;
    this.bar.draw(this.editor.input.value.trim() !== "");
  }
}

export default mount(Annotator);
