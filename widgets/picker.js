// The highlight picker's view.

import { ExampleForm } from "./example_form.js";
import { Passage, overlaps } from "./passage.js";
import {
  Link, button, colourOf, h, keyHint, modelNote, patch, picture, progress, titles, widgetRoot,
} from "./shared.js";

const oneLine = (text) => text.trim().replace(/\s+/g, " ");

class Picker {
  #edits = {}; // Shown at once, and dropped when Python's state includes them.
  #page = null;

  constructor(model) {
    this.link = new Link(model, () => this.draw());
    this.form = new ExampleForm(this.link, () => {
      this.form.element.hidden = true;
      this.draw();
      this.own.focus();
    });
    this.passage = new Passage(this.link.view, {
      add: (span) => this.add(span),
      remove: (span) => this.remove(span),
      toggle: (span) => (this.highlights.some((own) => overlaps(own, span)) ? this.remove(span) : this.add(span)),
      chooseGroup: (index) => this.chooseGroup(index),
    });
    this.figure = h("div.cc-figure");
    this.titles = h("div.cc-titles");
    this.suggested = h("div.cc-suggested", { role: "group", "aria-label": "Suggested highlights" });
    this.status = h("div.cc-status", { role: "status" });
    this.rows = h("div", { role: "group", "aria-label": "Highlight groups and captions", "aria-live": "polite" });
    const keys = h(
      "div.cc-keys",
      { id: `${this.link.view}-keys` },
      h("span", {}, "Click or drag; click again to remove"),
      keyHint("← →", "move"),
      keyHint("Shift", "extend"),
      keyHint("Space", "highlight"),
      keyHint("1–9", "group"),
    );
    const main = h("div.cc-main", {}, this.titles, this.passage.element, keys, this.suggested);
    this.body = h("div.cc-body", {}, this.figure, main);
    const parts = [this.buildTopBar(), this.form.element, this.body, this.buildSettings(), this.status, this.rows];
    this.root = widgetRoot("picker", "Highlight picker", parts);
  }

  get state() {
    return { ...this.link.state, ...this.#edits };
  }

  get highlights() {
    return this.state.groups[this.state.active_group];
  }

  set(values) {
    Object.assign(this.#edits, values);
    this.link.send("set", { values });
    this.draw();
  }

  setGroup(index, spans) {
    const groups = this.state.groups.with(index, spans.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]));
    this.set({ groups, active_group: this.state.active_group });
  }

  /** Highlights that touch, or have only spaces between them, join into one phrase. */
  add(span) {
    const between = (own) => this.passage.textOf([Math.min(own[1], span[1]), Math.max(own[0], span[0])]);
    const joined = this.highlights.filter((own) => /^[^\S\r\n]*$/.test(between(own)));
    const edges = [span, ...joined].flat();
    const apart = this.highlights.filter((own) => !joined.includes(own));
    this.setGroup(this.state.active_group, [...apart, [Math.min(...edges), Math.max(...edges)]]);
  }

  remove(span) {
    const kept = this.highlights.filter((own) => !overlaps(own, span));
    if (kept.length < this.highlights.length) this.setGroup(this.state.active_group, kept);
  }

  chooseGroup(index) {
    const { groups } = this.state;
    if (index > groups.length) return;
    this.set({ groups: index < groups.length ? groups : [...groups, []], active_group: index });
  }

  deleteGroup(index) {
    const { groups, active_group: active } = this.state;
    const kept = groups.length > 1 ? groups.toSpliced(index, 1) : [[]];
    this.set({ groups: kept, active_group: Math.min(active - (index < active), kept.length - 1) });
    this.passage.element.focus({ preventScroll: true });
  }

  goTo(index) {
    if (Number.isFinite(index)) this.set({ index: Math.min(Math.max(Math.round(index), 0), this.state.count - 1) });
  }

  buildTopBar() {
    // From the user's own example, either arrow leads back to where the corpus was left.
    const step = (by) => () => this.goTo(this.state.index === null ? this.state.lastIndex : this.state.index + by);
    this.previous = button("cc-button", "‹", step(-1), { "aria-label": "Previous example" });
    this.next = button("cc-button", "›", step(1), { "aria-label": "Next example" });
    const jump = () => this.goTo(this.place.valueAsNumber - 1);
    this.place = h("input", { type: "number", min: 1, "aria-label": "Example number", onchange: jump });
    this.count = h("span.cc-hint");
    this.stepper = h("span.cc-field", {}, this.previous, this.place, this.count, this.next);
    this.own = button("cc-button", "Your own…", () => {
      this.form.open(this.link.content);
      this.draw();
      this.form.chooser.focus();
    });

    const { choices } = this.state;
    const options = () => choices.map((name) => new Option(name));
    const onchange = () => {
      const names = [choices[this.first.selectedIndex], choices[this.second.selectedIndex - 1]];
      this.set({ models: [...new Set(names.filter((name) => name !== undefined))] });
    };
    this.first = h("select", { "aria-label": "Model", onchange }, options());
    this.second = h("select", { "aria-label": "Compare with", onchange }, new Option("none"), options());
    const models = choices.length > 1 && [
      h("label.cc-field.cc-push", {}, "Model", this.first),
      h("label.cc-field", {}, "Compare with", this.second),
    ];
    return h("div.cc-bar", {}, this.stepper, this.own, models);
  }

  buildSettings() {
    const toggle = (name) =>
      h("input", { type: "checkbox", role: "switch", onchange: (event) => this.set({ [name]: event.target.checked }) });
    this.require = toggle("require");
    this.heat = toggle("show_relevance");
    this.strengthText = h("span.cc-strength");
    this.strength = h("input", {
      type: "range",
      min: 0,
      "aria-label": "Strength",
      oninput: () => {
        this.isSliding = true;
        this.strengthText.textContent = this.strength.value;
      },
      onchange: () => {
        this.isSliding = false;
        this.set({ strength: this.strength.valueAsNumber });
      },
    });
    this.legend = h("span.cc-legend", { "aria-hidden": true }, "low", h("span"), "high");
    return (this.settings = h(
      "div.cc-bar",
      {},
      h("label.cc-field", { title: "Each highlight is certain to appear" }, this.require, "Require highlights"),
      h("label.cc-field", {}, "Strength", this.strength, this.strengthText),
      h("label.cc-field", {}, this.heat, "Relevance", this.legend),
    ));
  }

  draw() {
    const { content } = this.link;
    if (this.link.hasCaughtUp) this.#edits = {};
    if (this.#page !== content.number) this.turnPage(content);
    const { state } = this;
    this.body.hidden = this.rows.hidden = this.own.disabled = !this.form.element.hidden;
    this.body.className = `cc-body ${colourOf(state.active_group)}`;
    this.passage.show(content, state.groups, state.active_group, state.heat.words);
    this.drawControls(state);
    this.drawSuggested(content);
    this.drawRows(state);
    patch(
      this.status,
      state.notice && h("div.cc-error", { role: "alert" }, state.notice),
      progress(this.link.isStalled ? this.link.waiting : state.heat, () => this.link.send("retry")),
    );
  }

  turnPage(content) {
    this.#page = content.number;
    delete this.#edits.groups;
    delete this.#edits.active_group;
    patch(this.figure, picture(content));
    patch(this.titles, titles(content));
    if (content.text || content.image || this.state.count > 1) this.form.element.hidden = true;
    else this.form.open(content);
  }

  drawControls(state) {
    this.stepper.hidden = state.count < 2;
    this.previous.setAttribute("aria-disabled", state.index === 0);
    this.next.setAttribute("aria-disabled", state.index === state.count - 1);
    if (this.shownIndex !== state.index || !this.place.matches(":focus")) {
      this.place.value = state.index === null ? "" : state.index + 1;
    }
    this.shownIndex = state.index;
    this.place.style.width = `${String(state.count).length + 3}ch`;
    this.count.textContent = `of ${state.count.toLocaleString("en")}`;
    this.first.selectedIndex = state.choices.indexOf(state.models[0]);
    this.second.selectedIndex = state.choices.indexOf(state.models[1]) + 1;

    const defaults = state.defaultStrengths;
    this.require.checked = state.require;
    this.require.parentNode.hidden = !state.columns.length;
    this.heat.checked = state.show_relevance;
    this.heat.parentNode.hidden = !state.heat.offered;
    this.legend.hidden = !state.heat.words;
    this.strength.parentNode.hidden = !defaults.length;
    this.settings.hidden = this.body.hidden || [...this.settings.children].every((field) => field.hidden);
    if (!defaults.length || this.isSliding) return;
    const usual = Math.max(...defaults) || 1;
    const tidy = (number) => Number(number.toPrecision(6));
    Object.assign(this.strength, { step: tidy(usual / 10), max: tidy(Math.max(3 * usual, state.strength)) });
    this.strength.value = state.strength ?? defaults[0];
    this.strengthText.textContent = state.strength ?? [...new Set(defaults)].join(" / ");
  }

  drawSuggested(content) {
    const offers = content.suggested.map((span) => {
      const isTaken = this.highlights.some((own) => own[0] <= span[0] && span[1] <= own[1]);
      const toggle = () => (isTaken ? this.remove(span) : this.add(span));
      return button("cc-offer", oneLine(this.passage.textOf(span)), toggle, { "aria-pressed": isTaken });
    });
    patch(this.suggested, offers.length > 0 && h("span.cc-hint", {}, "Try"), offers);
  }

  drawRows(state) {
    const { columns, groups } = state;
    this.rows.className = `cc-rows cc-columns-${columns.length}`;
    const plain = h("div.cc-row-head", {}, h("span.cc-hint", {}, "No highlight"));
    const add = () => {
      this.chooseGroup(groups.length);
      this.passage.element.focus({ preventScroll: true });
    };
    patch(
      this.rows,
      columns.length > 0 && [
        h("div.cc-row.cc-names", {}, h("div"), columns.map(modelNote)),
        h("div.cc-row.cc-plain", {}, plain, this.captions([])),
      ],
      groups.map((spans, index) => this.groupRow(spans, index, index === state.active_group)),
      button("cc-button.cc-add", "+ New group", add),
    );
  }

  groupRow(spans, index, isActive) {
    const name = `Group ${index + 1}`;
    const chips = spans.map((span) => {
      const phrase = oneLine(this.passage.textOf(span));
      const remove = () => {
        this.setGroup(index, spans.filter((own) => own !== span));
        this.passage.element.focus({ preventScroll: true });
      };
      return h("span.cc-chip", {}, phrase, button("cc-close", "×", remove, { "aria-label": `Remove ${phrase}` }));
    });
    const choose = () => isActive || this.chooseGroup(index);
    const hint = h("span.cc-hint", {}, isActive ? "Highlight words in the text" : "Empty");
    const badge = button("cc-badge", `${index + 1}`, choose, { "aria-label": name, "aria-pressed": isActive });
    const canDelete = spans.length > 0 || this.state.groups.length > 1;
    return h(
      "div.cc-row.cc-group",
      {
        class: `${colourOf(index)}${isActive ? " cc-active" : ""}`,
        onclick: (event) => void (event.composedPath().some((node) => node.tagName === "BUTTON") || choose()),
      },
      h("div.cc-row-head", {}, badge, spans.length ? chips : hint),
      spans.length > 0 && this.captions(spans),
      canDelete &&
        button("cc-close.cc-delete", "×", () => this.deleteGroup(index), { "aria-label": `Delete group ${index + 1}` }),
    );
  }

  captions(spans) {
    const { columns } = this.state;
    const isOutdated = ["index", "models", ...(spans.length ? ["require", "strength"] : [])].some(
      (name) => name in this.#edits,
    );
    return columns.map((column) => {
      const outcome = (!isOutdated && column.captions[spans.join(";")]) || this.link.waiting;
      const written = outcome.parts?.some(Boolean)
        ? outcome.parts.map((part, index) => (index % 2 ? h("b", {}, part) : part))
        : progress({ empty: "The model wrote nothing.", ...outcome }, () => this.link.send("retry"));
      const author = columns.length > 1 && h("span.cc-author", {}, column.name);
      return h("div.cc-caption", { "aria-busy": "busy" in outcome }, author, written);
    });
  }
}

export default {
  render({ model, el }) {
    const picker = new Picker(model);
    el.append(picker.root);
    picker.link.send("show");
    picker.draw();
    return () => picker.link.close();
  },
};
