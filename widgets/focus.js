// Keys typed at a widget must never reach JupyterLab, where single letters cut and delete cells.

/** Notebook 7 looks for shortcuts before a key gets to us. Only this, on the very element in focus, stops it. */
export function mute(element) {
  element.setAttribute("data-lm-suppress-shortcuts", "true");
}

/** Keys pressed inside `root` stay there, except Save, and the focus leaves only when the user takes it away. */
export function keepKeys(root) {
  root.tabIndex = -1; // So that a click on a picture or a hint does not hand the focus to the cell.
  mute(root);
  // JupyterLab cancels undo and Enter even in a muted text box, if the key gets out.
  root.addEventListener("keydown", (event) => {
    event.stopPropagation();
    const isSave = (event.ctrlKey || event.metaKey) && event.key === "s";
    if (isSave && !root.parentNode.dispatchEvent(new KeyboardEvent("keydown", event))) event.preventDefault();
  });

  let holder = null;
  const canHold = (element) => root.contains(element) && !element.disabled && !element.closest("[hidden]");
  root.addEventListener("focusin", ({ target }) => (holder = target));
  root.addEventListener("focusout", ({ target }) =>
    // Chromium reports the loss of an element just before it goes, so look afterwards.
    queueMicrotask(() => {
      if (holder === target && canHold(target) && document.activeElement !== target) holder = null;
    }),
  );
  const rescue = () => {
    if (!holder || canHold(holder)) return;
    const isAdrift = [holder, document.body].includes(document.activeElement);
    holder = null;
    if (isAdrift) ([...root.querySelectorAll("[data-home]")].find(canHold) ?? root).focus({ preventScroll: true });
  };
  new MutationObserver(rescue).observe(root, { subtree: true, childList: true, attributeFilter: ["hidden", "disabled"] });
}
