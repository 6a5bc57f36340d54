// The rater's view: picture, article, and a row of marks for each criterion of each caption.

import { Link, h, mount, patch, picture, titles, widgetRoot } from "./shared.js";
import { StepBar } from "./stepping.js";

const MARKS = [1, 2, 3, 4, 5];

const isMark = (key) => MARKS.includes(Number(key));
/** With a space where a move came between them. */
const digitsOf = (keys) => keys.map((key) => (isMark(key) ? key : " ")).join("").trim();

class Rater {
  #page = null;
  #isWaiting = false; // From leaving a pair until the next is shown.
  #ahead = []; // The digits and moves that came meanwhile, in order.
  #unused = "";
  #isPointing = false;

  constructor(model) {
    this.link = new Link(model, () => this.receive());
    this.bar = new StepBar(this.link, this);
    this.task = h("div.cc-task", { onclick: (event) => this.onClick(event), onchange: () => this.report() });
    this.status = h("div.cc-status");
    this.root = widgetRoot("rater", "Caption rater", this.task, this.status);
    this.root.addEventListener("pointerdown", () => (this.#isPointing = true));
    this.root.addEventListener("keydown", (event) => this.onKey(event));
    this.bar.attachTo(this.root);
  }

  get scales() {
    return [...this.task.querySelectorAll(".cc-scale")];
  }

  get unmarked() {
    return this.scales.filter((scale) => !scale.querySelector(":checked"));
  }

  get marks() {
    const marks = [{}, {}];
    for (const { dataset, value } of this.task.querySelectorAll(":checked")) {
      marks[dataset.caption][dataset.criterion] = Number(value);
    }
    return marks;
  }

  go(kind) {
    if (this.#isWaiting) this.#ahead.push(kind);
    else if (kind === "submit" && this.unmarked.length) {
      const [first, ...others] = this.unmarked;
      const more = others.length ? `, and ${others.length} more` : "";
      this.bar.refuse(`Every row needs a mark. Still empty: ${first.getAttribute("aria-label")}${more}.`);
      if (this.root.contains(document.activeElement)) this.focus(first);
    } else {
      this.#isWaiting = true;
      this.#unused = "";
      this.bar.leave(kind, { marks: this.marks });
    }
    this.draw();
  }

  report() {
    this.link.send("mark", { marks: this.marks });
    this.bar.refuse("");
  }

  /** To a row: by default the first that has no mark. */
  focus(scale = this.unmarked[0] ?? this.scales[0]) {
    (scale?.querySelector(":checked") ?? scale?.querySelector("input") ?? this.root).focus({ preventScroll: true });
  }

  rowAfter(scale) {
    return this.scales[this.scales.indexOf(scale) + 1] ?? this.unmarked[0] ?? scale;
  }

  onClick(event) {
    if (this.#isWaiting) event.preventDefault(); // The pair that is on its way out takes no more marks.
    // A click moves on as a digit does. The arrow keys send clicks too, and must stay in their row.
    else if (this.#isPointing && event.target.matches("input")) this.focus(this.rowAfter(event.target.closest(".cc-scale")));
  }

  onKey({ key, ctrlKey, metaKey, altKey }) {
    this.#isPointing = false;
    if (!isMark(key) || ctrlKey || metaKey || altKey) return;
    if (this.#isWaiting) {
      this.#ahead.push(key);
      return this.draw();
    }
    const scale = document.activeElement.closest(".cc-scale") ?? this.unmarked[0] ?? this.scales[0];
    if (scale) this.focus(this.mark(scale, key));
  }

  /** A digit gives the mark and moves on, so a pair takes eight keys. Returns the row that is next. */
  mark(scale, digit) {
    scale.querySelector(`[value="${digit}"]`).checked = true;
    this.report();
    return this.rowAfter(scale);
  }

  receive() {
    if (this.bar.isLeaving) return this.draw();
    const { content, state } = this.link;
    const hasTurned = this.#page !== state.page;
    const hadFocus = this.root.contains(document.activeElement);
    this.#isWaiting = false;
    if (hasTurned) {
      this.#page = state.page;
      this.task.replaceChildren(...(state.steps.finished ? [] : this.parts(content, state)));
      this.showMarks();
      this.catchUp();
      if (hadFocus) this.focus();
      requestAnimationFrame(() => {
        const mark = this.task.querySelector("mark");
        if (mark) mark.parentElement.scrollTop = mark.offsetTop - 60;
      });
    } else {
      this.setAside();
      if (this.link.hasCaughtUp) this.showMarks(); // Another view may have changed them.
    }
    this.draw();
  }

  /** Use what was typed ahead, up to the next move. It never changes or completes marks that were not seen. */
  catchUp() {
    let scale = this.task.querySelector(":checked") ? null : this.scales[0];
    while (this.#ahead.length && !this.#isWaiting) {
      const next = this.#ahead[0];
      if (isMark(next) && !scale) return this.setAside();
      this.#ahead.shift();
      if (isMark(next)) scale = this.mark(scale, next);
      else {
        if (this.scales.length || next !== "submit") this.go(next);
        if (!this.#isWaiting) this.setAside();
      }
    }
  }

  setAside() {
    this.#unused = digitsOf(this.#ahead.splice(0)) || this.#unused;
  }

  showMarks() {
    for (const radio of this.task.querySelectorAll("input")) {
      radio.checked = this.link.state.marks[radio.dataset.caption][radio.dataset.criterion] === Number(radio.value);
    }
  }

  draw() {
    const { notice } = this.link.state;
    patch(this.status, notice && h("div.cc-error", { role: "alert" }, notice));
    const waiting = digitsOf(this.#ahead);
    this.root.classList.toggle("cc-left", this.#isWaiting && this.link.isStalled);
    this.bar.draw(
      !this.unmarked.length,
      waiting && h("div.cc-note", { class: !this.link.isStalled && "cc-if-lost" }, `Not saved yet: ${waiting}`),
      this.#unused && h("div.cc-note", {}, `Typed before this was shown, and not used: ${this.#unused}`),
    );
  }

  parts(content, state) {
    const text = state.passage.map(([piece, isMarked]) => (isMarked ? h("mark.cc-colour-0", {}, piece) : piece));
    const passage = h("div.cc-article", { tabindex: 0, role: "region", "aria-label": "Article" }, text);
    const main = h("div.cc-main", {}, h("div.cc-titles", {}, titles(content)), passage);
    const legend = state.criteria.map(([, name, question]) => h("div", {}, h("strong", {}, `${name}. `), question));
    return [
      h("div.cc-body", {}, h("div.cc-figure", {}, picture(content)), main),
      h("div.cc-pair", {}, state.captions.map((caption, index) => this.card(caption, index, state))),
      h("div.cc-hint", {}, legend, h("div", {}, "1 is the worst and 5 the best. A digit or a click marks a row and moves on.")),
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
