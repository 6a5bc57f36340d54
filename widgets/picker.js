// The highlight picker's view.

import { ExampleForm } from "./example_form.js";
import { Passage, overlaps } from "./passage.js";
import { SettingsBar, TopBar } from "./picker_bars.js";
import {
  Link, button, colourOf, h, keyHint, modelNote, mount, patch, picture, progress, singleClick, titles, widgetRoot,
} from "./shared.js";
import { SubjectRow } from "./subject.js";

const oneLine = (text) => text.trim().replace(/\s+/g, " ");

class Picker {
  // Shown at once, and dropped when Python's state includes them.
  #settings = {};
  #edits = new Map(); // By place: Python may have turned to another example by the time that it reads them.
  #shown = null;
  #beforeToggle = null;

  constructor(model) {
    this.link = new Link(model, () => this.receive());
    this.form = new ExampleForm(this.link, () => this.draw());
    this.top = new TopBar(this.link.state.choices, {
      set: (values) => this.set(values),
      turnTo: (place) => this.link.send("turn", { place }),
      openForm: () => {
        this.form.open(this.link.content);
        this.draw();
        this.form.chooser.focus();
      },
    });
    this.settings = new SettingsBar((values) => this.set(values));
    this.subject = new SubjectRow((subject) => this.edit({ subject }), () => this.link.send("retry"));
    this.passage = new Passage(this.link.view, {
      add: (span) => this.add(span),
      remove: (span) => this.removeShown(span),
      toggle: (span) => {
        this.#beforeToggle = this.state.groups;
        if (!this.removeShown(span)) this.add(span);
      },
      insist: (span) => this.add(span, this.#beforeToggle),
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
    this.work = h("div.cc-parts", {}, this.top.element, this.body, this.subject.element, this.settings.element, this.rows);
    this.root = widgetRoot("picker", "Highlight picker", this.form.element, this.work, this.status);
  }

  get state() {
    return { ...this.link.state, ...this.#settings, ...this.#edits.get(this.#shown.place) };
  }

  get highlights() {
    return this.state.groups[this.state.active_group];
  }

  set(values) {
    Object.assign(this.#settings, values);
    this.link.send("set", { values });
    this.draw();
  }

  /** Change the groups or the subject of the example on show. */
  edit(values) {
    const { place } = this.#shown;
    this.#edits.set(place, { ...this.#edits.get(place), ...values });
    this.link.send("edit", { place, values });
    queueMicrotask(() => this.draw());
  }

  setGroup(index, spans, groups = this.state.groups) {
    const sorted = spans.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]);
    this.edit({ groups: groups.with(index, sorted), active_group: this.state.active_group });
  }

  /** Highlights that touch, or have only spaces between them, join into one phrase. */
  add(span, groups = this.state.groups) {
    const { active_group: active } = this.state;
    const between = (own) => this.passage.textOf([Math.min(own[1], span[1]), Math.max(own[0], span[0])]);
    const joined = groups[active].filter((own) => /^[^\S\r\n]*$/.test(between(own)));
    const edges = [span, ...joined].flat();
    const apart = groups[active].filter((own) => !joined.includes(own));
    this.setGroup(active, [...apart, [Math.min(...edges), Math.max(...edges)]], groups);
  }

  remove(span, index) {
    this.setGroup(index, this.state.groups[index].filter((own) => !overlaps(own, span)));
  }

  /** Remove the highlight whose colour is seen at `span`, and say whether there was one. */
  removeShown(span) {
    const { groups, active_group: active } = this.state;
    const owner = [active, ...groups.keys()].find((index) => groups[index].some((own) => overlaps(own, span)));
    if (owner !== undefined) this.remove(span, owner);
    return owner !== undefined;
  }

  chooseGroup(index) {
    const { groups } = this.state;
    if (index > groups.length) return;
    this.edit({ groups: index < groups.length ? groups : [...groups, []], active_group: index });
  }

  deleteGroup(index) {
    const { groups, active_group: active } = this.state;
    const kept = groups.length > 1 ? groups.toSpliced(index, 1) : [[]];
    this.edit({ groups: kept, active_group: Math.min(active - (index < active), kept.length - 1) });
    this.passage.element.focus({ preventScroll: true });
  }

  receive() {
    const { content, state } = this.link;
    if (this.#shown?.number !== content.number) {
      if (this.#shown) this.subject.commit();
      this.#shown = content;
      patch(this.figure, picture(content));
      patch(this.titles, titles(content));
      if (!content.text && !content.image && state.count < 2 && this.form.element.hidden) this.form.open(content);
    }
    if (this.link.hasCaughtUp) [this.#settings, this.#edits] = [{}, new Map()];
    this.draw();
  }

  draw() {
    const { state } = this;
    this.form.draw();
    this.work.hidden = !this.form.element.hidden;
    this.body.className = `cc-body ${colourOf(state.active_group)}`;
    this.top.draw(state, this.#shown.place);
    this.passage.show(this.#shown, state.groups, state.active_group, state.heat.words);
    this.subject.draw(state);
    this.settings.draw(state);
    this.drawSuggested(this.#shown);
    this.drawRows(state);
    patch(
      this.status,
      state.notice && h("div.cc-error", { role: "alert" }, state.notice),
      progress(this.link.isStalled ? this.link.waiting : state.heat, () => this.link.send("retry")),
    );
  }

  drawSuggested(content) {
    const offers = content.suggested.map((span) => {
      const isTaken = this.highlights.some((own) => own[0] <= span[0] && span[1] <= own[1]);
      const toggle = singleClick(() => (isTaken ? this.remove(span, this.state.active_group) : this.add(span)));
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
      button("cc-button.cc-add", "+ New group", singleClick(add)),
    );
  }

  groupRow(spans, index, isActive) {
    const name = `Group ${index + 1}`;
    const chips = spans.map((span) => {
      const phrase = oneLine(this.passage.textOf(span));
      const remove = singleClick(() => {
        this.setGroup(index, spans.filter((own) => own !== span));
        this.passage.element.focus({ preventScroll: true });
      });
      return h("span.cc-chip", {}, phrase, button("cc-close", "×", remove, { "aria-label": `Remove ${phrase}` }));
    });
    const choose = () => isActive || this.chooseGroup(index);
    const hint = h("span.cc-hint", {}, isActive ? "Highlight words in the text" : "Empty");
    const badge = button("cc-badge", `${index + 1}`, choose, { "aria-label": name, "aria-pressed": isActive });
    const deleteIt = singleClick(() => this.deleteGroup(index));
    const canDelete = spans.length > 0 || this.state.groups.length > 1;
    return h(
      "div.cc-row.cc-group",
      {
        class: `${colourOf(index)}${isActive ? " cc-active" : ""}`,
        onclick: (event) => void (event.detail > 1 || event.composedPath().some((node) => node.tagName === "BUTTON") || choose()),
      },
      h("div.cc-row-head", {}, badge, spans.length ? chips : hint),
      spans.length > 0 && this.captions(spans),
      canDelete && button("cc-close.cc-delete", "×", deleteIt, { "aria-label": `Delete group ${index + 1}` }),
    );
  }

  captions(spans) {
    const { columns } = this.state;
    const unread = { ...this.#settings, ...this.#edits.get(this.#shown.place) };
    const isOutdated = ["index", "models", "subject", ...(spans.length ? ["require", "strength"] : [])].some(
      (name) => name in unread,
    );
    return columns.map((column) => {
      const outcome = (!isOutdated && column.captions[spans.join(";")]) || this.link.waiting;
      const written = outcome.parts?.some(Boolean)
        ? outcome.parts.map((part, index) => (index % 2 ? h("b", {}, part) : part))
        : progress({ empty: "The model wrote nothing.", ...outcome, ...(outcome.draft && { busy: `${outcome.draft}…` }) }, () => this.link.send("retry"));
      const author = columns.length > 1 && h("span.cc-author", {}, column.name);
      const { support } = outcome;
      const badge = support && h(`span.cc-support.${support.isDoubtful ? "cc-doubt" : "cc-hint"}`, { title: support.title }, support.text);
      return h("div.cc-caption", { "aria-busy": "busy" in outcome }, author, written, badge);
    });
  }
}

export default mount(Picker);
