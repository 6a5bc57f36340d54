// The rater's view: picture, article, and a row of marks for each criterion of each caption.

import { Link, h, mount, patch, picture, titles, widgetRoot } from "./shared.js";
import { StepBar } from "./stepping.js";

const MARKS = [1, 2, 3, 4, 5];

class Rater {
  #page = null;

  constructor(model) {
    this.link = new Link(model, () => this.receive());
    this.bar = new StepBar(this.link, () => this.submit(), () => this.draw());
    this.task = h("div.cc-task", { onchange: () => this.draw() });
    this.task.addEventListener("keydown", (event) => this.onDigit(event));
    this.status = h("div.cc-status");
    this.root = widgetRoot("rater", "Caption rater", this.bar.element, this.task, this.status);
    this.bar.listenTo(this.root);
  }

  get scales() {
    return [...this.task.querySelectorAll(".cc-scale")];
  }

  get isComplete() {
    return this.scales.every((scale) => scale.querySelector(":checked"));
  }

  submit() {
    if (!this.isComplete) return;
    const marks = [{}, {}];
    for (const { dataset, value } of this.task.querySelectorAll(":checked")) {
      marks[dataset.caption][dataset.criterion] = Number(value);
    }
    this.bar.leave("submit", { marks });
  }

  /** A digit gives the mark and moves on, so a pair takes eight keys. */
  onDigit(event) {
    const scale = event.target.closest(".cc-scale");
    if (!scale || !MARKS.includes(Number(event.key)) || event.ctrlKey || event.metaKey || event.altKey) return;
    scale.querySelector(`[value="${event.key}"]`).click();
    const next = this.scales[this.scales.indexOf(scale) + 1] ?? scale;
    (next.querySelector(":checked") ?? next.querySelector("input")).focus();
  }

  receive() {
    const { content, state } = this.link;
    if (this.#page !== state.page) {
      const hadFocus = this.root.contains(document.activeElement);
      this.#page = state.page;
      this.task.replaceChildren(...(state.steps.finished ? [] : this.parts(content, state)));
      if (hadFocus) this.task.querySelector("input")?.focus({ preventScroll: true });
      requestAnimationFrame(() => {
        const mark = this.task.querySelector("mark");
        if (mark) mark.parentElement.scrollTop = mark.offsetTop - 60;
      });
    }
    this.draw();
  }

  draw() {
    const { notice } = this.link.state;
    patch(this.status, notice && h("div.cc-error", { role: "alert" }, notice));
    this.bar.draw(this.isComplete);
  }

  parts(content, state) {
    const text = state.passage.map(([piece, isMarked]) => (isMarked ? h("mark.cc-colour-0", {}, piece) : piece));
    const passage = h("div.cc-article", { tabindex: 0, role: "region", "aria-label": "Article" }, text);
    const main = h("div.cc-main", {}, h("div.cc-titles", {}, titles(content)), passage);
    const legend = state.criteria.map(([, name, question]) => h("div", {}, h("strong", {}, `${name}. `), question));
    return [
      h("div.cc-body", {}, h("div.cc-figure", {}, picture(content)), main),
      h("div.cc-pair", {}, state.captions.map((caption, index) => this.card(caption, index, state))),
      h("div.cc-hint", {}, legend, h("div", {}, "1 is the worst and 5 the best. Type a digit to mark a row and move on.")),
    ];
  }

  card(caption, index, { criteria, marks }) {
    const title = `Caption ${"AB"[index]}`;
    const scale = ([criterion, name, question]) => {
      const shared = { type: "radio", name: `${this.link.view}-${index}-${criterion}`, "data-caption": index };
      const radio = (value) => h("input", { ...shared, "data-criterion": criterion, value, checked: marks[index][criterion] === value });
      const options = MARKS.map((value) => h("label", {}, radio(value), `${value}`));
      return h("div.cc-scale", { role: "radiogroup", "aria-label": `${title}: ${name}` }, h("span", { title: question }, name), options);
    };
    return h("div.cc-card", {}, h("strong", {}, title), h("div.cc-rated", {}, caption || "(empty)"), criteria.map(scale));
  }
}

export default mount(Rater);
