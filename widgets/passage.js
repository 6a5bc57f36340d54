// The text of the picker. Offsets count code points, as in Python.

import { colourOf, h } from "./shared.js";
import { tokensOf, withSigns } from "./words.js";

export const overlaps = (a, b) => a[0] < b[1] && b[0] < a[1];
const hullOf = (...spans) => [Math.min(...spans.map(([start]) => start)), Math.max(...spans.map(([, end]) => end))];
const SLIP_PIXELS = 4; // A hand is this far off, when it holds still for a click or aims between two letters.

export class Passage {
  characters = [];
  #tokens = [];
  #words = [];
  #pieces = [];
  #layout = "";
  #paint = null;
  #cursor = 0; // Index of the word under the keyboard's cursor.
  #anchor = null; // Index of the word where a selection by keyboard began.
  #press = null;
  #clicked = null; // The word that the last click toggled.

  /** `actions` has add, remove, toggle and insist (add, in place of the last toggle) of a span, and chooseGroup. */
  constructor(id, actions) {
    Object.assign(this, { id, actions });
    this.element = h("div.cc-passage", {
      role: "listbox",
      tabindex: 0,
      dir: "auto",
      "data-home": true,
      "aria-label": "Words of the text",
      "aria-multiselectable": true,
      "aria-orientation": "horizontal",
      "aria-describedby": `${id}-keys`,
      onpointerdown: (event) => this.#onPress(event),
      onmousedown: (event) => void (this.#press && (this.#press.isRepeated = event.detail > 1)),
      onpointermove: (event) => this.#onDrag(event),
      onpointerup: () => this.#onRelease(),
      onpointercancel: () => this.#cancel(),
      onblur: () => this.#cancel(),
      onkeydown: (event) => this.#onKey(event),
    });
  }

  textOf([start, end]) {
    return this.characters.slice(start, end).join("");
  }

  show(content, groups, active, shaded) {
    if (this.page !== content.number) {
      this.page = content.number;
      this.characters = Array.from(content.text);
      this.#tokens = tokensOf(content.text);
      this.#words = this.#tokens.filter(({ isWord }) => isWord).map(({ span }) => span);
      this.#cursor = this.element.scrollTop = 0;
      this.#anchor = this.#press = this.#clicked = null;
    }
    this.#cut(groups.flat(2));
    this.#paint = { groups, active, heat: shaded && this.#heatOf(shaded) };
    this.#repaint();
  }

  /** For each word its mean score and shade, or null. Python's words are not always ours: it cuts "42,000" in two. */
  #heatOf(shaded) {
    let first = 0;
    return this.#words.map((word) => {
      while (shaded[first]?.[1] <= word[0]) first++;
      let last = first;
      while (shaded[last]?.[0] < word[1]) last++;
      const mean = (field) => shaded.slice(first, last).reduce((sum, part) => sum + part[field], 0) / (last - first);
      return last > first ? [Number(mean(2).toFixed(4)), mean(3)] : null;
    });
  }

  /** One element for each word, symbol and gap, cut again where a highlight from Python ends inside one. */
  #cut(highlightEdges) {
    const tokenEdges = this.#tokens.flatMap(({ span }) => span);
    const edges = [...new Set([0, this.characters.length, ...tokenEdges, ...highlightEdges])];
    const layout = `${this.page} ${edges.sort((a, b) => a - b)}`;
    if (layout === this.#layout) return;
    this.#layout = layout;
    const fragment = new DocumentFragment();
    let word = 0;
    this.#pieces = edges.slice(1).map((end, index) => {
      const span = [edges[index], end];
      while (word < this.#words.length && this.#words[word][1] <= span[0]) word++;
      const isWord = word < this.#words.length && overlaps(this.#words[word], span);
      const role = isWord ? { role: "option", id: `${this.id}-${span[0]}` } : { "aria-hidden": true };
      const element = h("span", { ...role, "data-piece": index }, this.textOf(span));
      fragment.append(element);
      return { span, element, isWord, word }; // For a gap, `word` is the one after it.
    });
    this.element.replaceChildren(fragment);
  }

  #repaint() {
    const { groups, active, heat } = this.#paint;
    const selection = this.#anchor === null ? (this.#press?.dragged ?? null) : this.#selection();
    for (const { span, element, isWord, word } of this.#pieces) {
      const owners = [...groups.keys()].filter((group) => groups[group].some((own) => overlaps(own, span)));
      const isSelected = selection !== null && overlaps(selection, span);
      const top = isSelected || owners.includes(active) ? active : owners[0];
      const [score, shade] = (isWord && heat?.[word]) || [];
      const heatClass = isWord && heat && (heat[word] ? "cc-shaded" : "cc-unscored");
      const classes = [
        top === undefined ? heatClass : `cc-marked ${colourOf(top)}`,
        owners.some((owner) => owner !== top) && "cc-shared",
        isSelected && "cc-selecting",
        isWord && word === this.#cursor && "cc-cursor",
      ].filter(Boolean).join(" ");
      // A long text has thousands of pieces, and a drag changes few of them.
      const title = !heatClass ? "" : heat[word] ? `Relevance ${score}` : "Not scored";
      const look = `${classes} ${title} ${shade} ${owners.includes(active)}`;
      if (element.look === look) continue;
      Object.assign(element, { look, className: classes, title });
      element.style.setProperty("--cc-shade", shade ?? "");
      if (isWord) element.setAttribute("aria-selected", owners.includes(active));
    }
    if (this.#words.length) this.element.setAttribute("aria-activedescendant", this.#elementOf(this.#cursor).id);
    else this.element.removeAttribute("aria-activedescendant");
  }

  #elementOf(word) {
    return this.#pieces.find((piece) => piece.isWord && piece.word === word).element;
  }

  #selection() {
    const ends = [this.#anchor ?? this.#cursor, this.#cursor];
    return hullOf(...ends.map((word) => withSigns(this.characters, this.#words[word])));
  }

  #cancel() {
    this.#anchor = this.#press = null;
    this.#repaint();
  }

  #pieceAt({ clientX, clientY }) {
    const element = this.element.getRootNode().elementFromPoint(clientX, clientY);
    return element?.parentNode === this.element ? this.#pieces[element.dataset.piece] : undefined;
  }

  /** The word nearest to a point, on the nearest line. */
  #nearestWord(x, y) {
    let best = { distance: Infinity };
    for (const { element, isWord, word } of this.#pieces) {
      for (const box of isWord ? element.getClientRects() : []) {
        const across = Math.max(box.left - x, x - box.right, 0);
        const distance = across + 1000 * Math.round(Math.max(box.top - y, y - box.bottom, 0) / 4);
        if (distance < best.distance) best = { distance, word };
      }
    }
    return best.word;
  }

  /** The piece that a point is well inside, or else the empty span between the letters nearest to it. */
  #spanAt({ clientX: x, clientY: y }) {
    const piece = this.#pieceAt({ clientX: x, clientY: y });
    for (const box of piece && this.textOf(piece.span).trim() ? piece.element.getClientRects() : []) {
      const margin = Math.min(SLIP_PIXELS, box.width / 4);
      if (box.left + margin < x && x < box.right - margin) return piece.span;
    }
    const { offsetNode, offset } = document.caretPositionFromPoint?.(x, y) ?? {};
    const holder = offsetNode instanceof Text && offsetNode.parentNode.parentNode === this.element && offsetNode.parentNode;
    if (!holder) return this.#words[this.#nearestWord(x, y)];
    const between = this.#pieces[holder.dataset.piece].span[0] + Array.from(offsetNode.data.slice(0, offset)).length;
    return [between, between];
  }

  #onPress(event) {
    const { clientLeft, clientWidth } = this.element;
    const x = event.clientX - this.element.getBoundingClientRect().left - clientLeft;
    const isOnScrollBar = x < 0 || x >= clientWidth;
    if (event.button !== 0 || isOnScrollBar || !this.#words.length) return;
    this.element.setPointerCapture(event.pointerId);
    const piece = this.#pieceAt(event);
    this.#press = { x: event.clientX, y: event.clientY, piece, from: this.#spanAt(event) };
    this.#anchor = event.shiftKey ? this.#cursor : null;
    this.#cursor = piece?.isWord ? piece.word : this.#nearestWord(event.clientX, event.clientY);
    this.#repaint();
  }

  #onDrag(event) {
    const press = this.#press;
    if (!press) return;
    press.isDrag ||= Math.hypot(event.clientX - press.x, event.clientY - press.y) > SLIP_PIXELS;
    if (!press.isDrag || this.#anchor !== null) return;
    const { top, bottom, left, right } = this.element.getBoundingClientRect();
    const within = (value, low, high) => Math.min(Math.max(value, low + SLIP_PIXELS), high - SLIP_PIXELS);
    const point = { clientX: within(event.clientX, left, right), clientY: within(event.clientY, top, bottom) };
    this.element.scrollTop += (event.clientY - point.clientY) / 2;
    const covered = hullOf(press.from, this.#spanAt(point));
    const taken = this.#tokens.filter(({ span }) => overlaps(span, covered));
    press.dragged = taken.length ? [taken[0].span[0], taken.at(-1).span[1]] : null;
    this.#repaint();
  }

  #onRelease() {
    if (!this.#press) return;
    const { piece, isDrag, dragged, isRepeated } = this.#press;
    const clicked = this.#clicked;
    this.#clicked = null;
    if (this.#anchor !== null) this.#commit();
    else if (isDrag) dragged && this.actions.add(dragged);
    else if (isRepeated) clicked && this.actions.insist(clicked);
    else if (piece?.isWord) this.actions.toggle((this.#clicked = this.#selection()));
    else if (piece) this.actions.remove(piece.span);
    this.#cancel();
  }

  #commit() {
    this.actions[this.#anchor === null ? "toggle" : "add"](this.#selection());
    this.#anchor = null;
  }

  #destination(key) {
    const last = this.#words.length - 1;
    if (key === "ArrowUp" || key === "ArrowDown") {
      const step = key === "ArrowUp" ? -1 : 1;
      const here = this.#elementOf(this.#cursor).getBoundingClientRect();
      // Looking for the next line's first word steps over blank lines.
      const beyond = this.#pieces.filter(({ isWord, word }) => isWord && (word - this.#cursor) * step > 0);
      for (const { element } of step > 0 ? beyond : beyond.reverse()) {
        const box = element.getBoundingClientRect();
        if (Math.abs(box.top - here.top) > here.height / 2) {
          return this.#nearestWord((here.left + here.right) / 2, (box.top + box.bottom) / 2);
        }
      }
      return this.#cursor;
    }
    const right = this.element.matches(":dir(rtl)") ? -1 : 1;
    const next = { ArrowLeft: this.#cursor - right, ArrowRight: this.#cursor + right, Home: 0, End: last }[key];
    return next === undefined ? undefined : Math.min(Math.max(next, 0), last);
  }

  #onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !this.#words.length) return;
    const destination = this.#destination(event.key);
    if (destination !== undefined) {
      this.#anchor = event.shiftKey ? (this.#anchor ?? this.#cursor) : null;
      this.#cursor = destination;
      this.#elementOf(destination).scrollIntoView({ block: "nearest" });
    } else if (event.key === " " || event.key === "Enter") this.#commit();
    else if (event.key === "Delete" || event.key === "Backspace") {
      this.actions.remove(this.#selection());
      this.#anchor = null;
    } else if (event.key === "Escape") this.#cancel();
    else if (/^[1-9]$/.test(event.key)) this.actions.chooseGroup(Number(event.key) - 1);
    else return;
    event.preventDefault();
    this.#repaint();
  }
}
