// What is left of a widget whose kernel has gone.

import { keepKeys } from "./focus.js";

const TEXT_BOXES = 'textarea, input[type="text"]';

/** Replace `root` with a copy under `banner`. A copy has no handlers, so nothing can be done to it but read it. */
export function freezeWidget(root, banner) {
  const copy = root.cloneNode(true);
  const originals = [...root.querySelectorAll("*")];
  const twins = [...copy.querySelectorAll("*")];
  const twinOf = (element) => twins[originals.indexOf(element)];
  const focused = root.contains(document.activeElement) && document.activeElement;
  const scrolled = originals.filter((element) => element.scrollTop).map((element) => [element, element.scrollTop]);
  for (const select of root.querySelectorAll("select")) twinOf(select).selectedIndex = select.selectedIndex;
  for (const control of copy.querySelectorAll("button, input, select, textarea")) {
    control[control.matches(TEXT_BOXES) ? "readOnly" : "disabled"] = true;
  }
  for (const promise of copy.querySelectorAll(".cc-busy, .cc-keys, .cc-results, .cc-ghost")) promise.remove();
  copy.querySelector(".cc-haunted")?.classList.remove("cc-haunted");
  copy.classList.add("cc-disconnected");
  copy.onsubmit = (event) => event.preventDefault();
  copy.prepend(banner);
  keepKeys(copy);
  root.replaceWith(copy);
  for (const [element, top] of scrolled) twinOf(element).scrollTop = top;
  if (focused) (focused.matches(TEXT_BOXES) ? twinOf(focused) : copy).focus({ preventScroll: true });
}
