// Undo for the completer's box. Chromium's own ends a step whenever the page changes, which here is at every key.

const PAUSE_MS = 1000;

export class UndoHistory {
  #past = [];
  #future = [];
  #burst = null;

  constructor(input) {
    this.input = input;
    input.addEventListener("compositionstart", () => this.#beforeEdit("insertText"));
    input.addEventListener("beforeinput", ({ inputType }) => {
      if (!/Composition|^history/.test(inputType)) this.#beforeEdit(inputType);
    });
    input.addEventListener("input", () => {
      if (this.#burst) Object.assign(this.#burst, { caret: input.selectionEnd, time: performance.now() });
    });
  }

  /** Whatever comes next is a step of its own. */
  beginStep() {
    this.#past.push(this.#now());
    this.#future = [];
    this.#burst = null;
  }

  undo() {
    this.#travel(this.#past, this.#future);
  }

  redo() {
    this.#travel(this.#future, this.#past);
  }

  clear() {
    [this.#past, this.#future, this.#burst] = [[], [], null];
  }

  #now() {
    return { value: this.input.value, start: this.input.selectionStart, end: this.input.selectionEnd };
  }

  /** A burst is typing, or deleting, with no pause and no move of the caret. */
  #beforeEdit(kind) {
    const [{ start, end }, burst] = [this.#now(), this.#burst];
    const isInPlace = burst?.kind === kind && burst.caret === start && start === end;
    if (isInPlace && performance.now() - burst.time < PAUSE_MS) return;
    this.beginStep();
    if (/^(insertText|deleteContent)/.test(kind)) this.#burst = { kind };
  }

  #travel(from, to) {
    while (from.at(-1)?.value === this.input.value) from.pop();
    if (!from.length) return;
    to.push(this.#now());
    const { value, start, end } = from.pop();
    this.input.value = value;
    this.input.setSelectionRange(start, end);
    this.#burst = null;
  }
}
