// The rater's view: picture, article, and a row of marks for each criterion of each caption.

import { Link, h, mount, patch, picture, titles, widgetRoot } from "./shared.js";
import { StepBar } from "./stepping.js";

const MARKS = [1, 2, 3, 4, 5];

class Rater {
  #page = null;
  #digitsAhead = [];

  constructor(model) {
    this.link = new Link(model, () => this.receive());
    this.bar = new StepBar(this.link, this);
    // The pair that is on its way out takes no more marks.
    const onclick = (event) => void (this.bar.isLeaving && event.preventDefault());
    this.task = h("div.cc-task", { onclick, onchange: () => this.report() });
    this.status = h("div.cc-status");
    this.root = widgetRoot("rater", "Caption rater", this.task, this.status);
    this.root.addEventListener("keydown", (event) => this.onKey(event));
    this.bar.attachTo(this.root);
  }

  get scales() {
    return [...this.task.querySelectorAll(".cc-scale")];
  }

  get isComplete() {
    return this.scales.every((scale) => scale.querySelector(":checked"));
  }

  get marks() {
    const marks = [{}, {}];
    for (const { dataset, value } of this.task.querySelectorAll(":checked")) {
      marks[dataset.caption][dataset.criterion] = Number(value);
    }
    return marks;
  }

  submit() {
    if (this.isComplete) this.bar.leave("submit", { marks: this.marks });
  }

  onLeave() {
    this.draw();
  }

  report() {
    this.link.send("mark", { marks: this.marks });
    this.draw();
  }

  /** To a row: by default the first that has no mark. */
  focus(scale = this.scales.find((each) => !each.querySelector(":checked")) ?? this.scales[0]) {
    (scale?.querySelector(":checked") ?? scale?.querySelector("input") ?? this.root).focus({ preventScroll: true });
  }

  onKey({ key, ctrlKey, metaKey, altKey }) {
    if (!MARKS.includes(Number(key)) || ctrlKey || metaKey || altKey) return;
    if (this.bar.isLeaving) this.#digitsAhead.push(key);
    else this.mark(key);
  }

  /** A digit gives the mark and moves on, so a pair takes eight keys. */
  mark(digit) {
    if (!document.activeElement.closest(".cc-scale")) this.focus();
    const scale = document.activeElement.closest(".cc-scale");
    if (!scale) return;
    scale.querySelector(`[value="${digit}"]`).click();
    this.focus(this.scales[this.scales.indexOf(scale) + 1] ?? scale);
  }

  receive() {
    const { content, state } = this.link;
    const digits = this.bar.isLeaving ? [] : this.#digitsAhead.splice(0);
    if (this.#page !== state.page) {
      const hadFocus = this.root.contains(document.activeElement);
      this.#page = state.page;
      this.task.replaceChildren(...(state.steps.finished ? [] : this.parts(content, state)));
      this.showMarks();
      if (hadFocus) {
        this.focus();
        digits.forEach((digit) => this.mark(digit));
      }
      requestAnimationFrame(() => {
        const mark = this.task.querySelector("mark");
        if (mark) mark.parentElement.scrollTop = mark.offsetTop - 60;
      });
    } else if (this.link.hasCaughtUp) this.showMarks(); // Another view may have changed them.
    this.draw();
  }

  showMarks() {
    for (const radio of this.task.querySelectorAll("input")) {
      radio.checked = this.link.state.marks[radio.dataset.caption][radio.dataset.criterion] === Number(radio.value);
    }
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

  card(caption, index, { criteria }) {
    const title = `Caption ${"AB"[index]}`;
    const scale = ([criterion, name, question]) => {
      const shared = { type: "radio", name: `${this.link.view}-${index}-${criterion}`, "data-caption": index };
      const radio = (value) => h("input", { ...shared, "data-criterion": criterion, value });
      const options = MARKS.map((value) => h("label", {}, radio(value), `${value}`));
      return h("div.cc-scale", { role: "radiogroup", "aria-label": `${title}: ${name}` }, h("span", { title: question }, name), options);
    };
    return h("div.cc-card", {}, h("strong", {}, title), h("div.cc-rated", {}, caption || "(empty)"), criteria.map(scale));
  }
}

export default mount(Rater);
