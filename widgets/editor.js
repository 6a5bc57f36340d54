// The completer's text box. The browser owns the text.

import { Ghost } from "./ghost.js";
import { UndoHistory } from "./history.js";
import { h } from "./shared.js";

const UNDO_COMMANDS = { historyUndo: "undo", historyRedo: "redo" };

/** `keyCode` is the Latin letter on any keyboard layout. */
function undoKey({ keyCode, ctrlKey, metaKey, shiftKey, altKey }) {
  if (!(ctrlKey || metaKey) || altKey) return undefined;
  return { Z: shiftKey ? "redo" : "undo", Y: ctrlKey && "redo" }[String.fromCharCode(keyCode)];
}

export class Editor {
  isComposing = false;

  /** `onChange` is called when the user may have changed the text or moved the caret. */
  constructor(listId, onChange) {
    const changed = () => void onChange();
    this.input = h("textarea", {
      rows: 1,
      role: "combobox",
      placeholder: "Write a caption",
      autocomplete: "off",
      spellcheck: "false",
      dir: "auto",
      "data-home": true,
      "aria-label": "Caption",
      "aria-autocomplete": "both",
      "aria-controls": listId,
      oninput: changed,
      onkeyup: changed,
      onfocus: changed,
      onblur: changed,
    });
    this.input.addEventListener("selectionchange", changed);
    this.input.addEventListener("compositionstart", () => {
      this.isComposing = true;
      changed();
    });
    this.input.addEventListener("compositionend", () => {
      this.isComposing = false;
      changed();
    });
    this.history = new UndoHistory(this.input);
    const travel = (event, direction) => {
      if (!direction) return;
      event.preventDefault();
      if (!this.input.readOnly && !this.isComposing) this.history[direction]();
      changed();
    };
    this.input.addEventListener("keydown", (event) => travel(event, undoKey(event)));
    this.input.addEventListener("beforeinput", (event) => travel(event, UNDO_COMMANDS[event.inputType]));
    this.ghost = new Ghost(this.input, changed);
    this.element = h("div.cc-box", {}, this.ghost.element, this.input);
  }

  get left() {
    return this.input.value.slice(0, this.input.selectionEnd);
  }

  get right() {
    return this.input.value.slice(this.input.selectionEnd);
  }

  get hasSelection() {
    return this.input.selectionStart !== this.input.selectionEnd;
  }

  get isRightToLeft() {
    return this.input.matches(":dir(rtl)");
  }

  /** The text, and the caret in code points as Python counts them. */
  read() {
    return { value: this.input.value, caret: Array.from(this.left).length };
  }

  write({ value, caret }) {
    const units = Array.from(value).slice(0, caret).join("").length;
    if (this.input.value !== value) {
      this.input.value = value;
      this.history.clear();
    }
    this.input.setSelectionRange(units, units);
  }

  /** Replace a range as one step that undo takes back. */
  insert(text, start = this.input.selectionEnd, end = start) {
    this.input.focus({ preventScroll: true });
    this.history.beginStep();
    this.input.setRangeText(text, start, end, "end");
  }

  /** Grey spaces would look like typed ones, so they are not drawn. */
  showGhost(ghost) {
    this.ghost.show(this.left, ghost.trim() && ghost, this.right);
  }
}
