// Runs in a world of its own in every frame, where the page's scripts can neither see nor change it.
globalThis.chela ??= (() => {
  const elements = new Map();
  const numbers = new WeakMap();
  const roles = /^(button|link|checkbox|radio|switch|tab|menuitem\w*|option|treeitem|combobox|textbox|searchbox|slider|spinbutton)$/;
  const tidy = (text) => (text ?? "").replace(/\s+/g, " ").trim();
  const clip = (text, n) => (text.length > n ? `${text.slice(0, n)}…` : text);
  const pause = (ms) => new Promise((done) => setTimeout(done, ms));
  const isField = (el) => el.matches("input, textarea, select");
  const shows = (el) => el.checkVisibility({ visibilityProperty: true });
  const above = (node) => node.assignedSlot ?? node.parentNode ?? node.host;
  const within = (node, outer) => !!node && (node === outer || within(above(node), outer));
  const childrenOf = (el) => (el.assignedNodes?.().length ? el.assignedNodes() : (el.shadowRoot ?? el).childNodes);

  function roleOf(el, style, pointed) {
    const given = el.getAttribute("role");
    if (el.matches("input")) return /^(submit|button|reset|image)$/.test(el.type) ? "button" : el.type === "text" ? "textbox" : el.type;
    if (el.matches("select")) return el.multiple ? "multiselect" : "select";
    if (el.matches("textarea") || (el.isContentEditable && !el.parentElement?.isContentEditable)) return "textbox";
    if (roles.test(given)) return given;
    if (el.matches("a[*|href]")) return "link";
    if (el.matches("button, summary")) return "button";
    if (el.matches("label") && el.control) return shows(el.control) ? "" : /checkbox|radio/.test(el.control.type) ? el.control.type : "button";
    if (el.matches("canvas, video[controls], audio[controls]")) return el.localName;
    return (style.cursor === "pointer" && !pointed) || el.matches("[onclick], [tabindex]:not([tabindex^='-']), [draggable=true]") ? "clickable" : "";
  }

  function labelOf(el) {
    const by = (el.getAttribute("aria-labelledby") ?? "").split(" ").map((id) => el.getRootNode().getElementById(id)?.textContent);
    const own = (node) => (node.nodeType === 3 ? node.data : node.nodeType !== 1 || isField(node) ? "" : [...node.childNodes].map(own).join(""));
    return tidy(by.join(" ")) || tidy(el.getAttribute("aria-label")) || (isField(el) ? tidy([...(el.labels ?? [])].map(own).join(" ")) : "");
  }

  function stateOf(el, role) {
    const field = el.matches("label") ? el.control : el;
    const is = (name) => (field ?? el).getAttribute(`aria-${name}`) === "true";
    let value = el.getAttribute("aria-valuetext") ?? el.getAttribute("aria-valuenow") ?? "";
    if (role === "file") value = [...el.files].map((file) => file.name).join(", ");
    else if (el.matches("select")) value = [...el.selectedOptions].map((option) => option.label).join(", ");
    else if (isField(el) && !/button|checkbox|radio/.test(role)) value = role === "password" && el.value ? "•••" : el.value;
    const options = el.matches("select") ? [...el.options].filter((option) => !option.selected).map((option) => tidy(option.label)) : [];
    const states = [
      value && `=${JSON.stringify(clip(value, 2000))}`,
      options.length && `or ${options.slice(0, 15).join("|")}${options.length > 15 ? ` and ${options.length - 15} more` : ""}`,
      (field?.checked || is("checked") || is("pressed")) && "checked",
      (is("selected") || (el.ariaCurrent ?? "false") !== "false") && "current",
      el.matches("details:not([open]) > summary, [aria-expanded=false]") && "collapsed",
      (el.matches(":disabled") || is("disabled")) && "disabled",
      el.required && !value && "required",
      el.matches(":user-invalid") ? `invalid: ${el.validationMessage}` : is("invalid") && "invalid",
    ].filter(Boolean);
    return states.length ? ` (${states.join(", ")})` : "";
  }

  /** The document as lines of text, with its controls in brackets. A frame's place is a NUL and its number. */
  function snapshot(next, addresses) {
    const number = (el) => {
      if (!numbers.has(el)) elements.set(numbers.set(el, next++).get(el), new WeakRef(el));
      return numbers.get(el);
    };
    let room = 4_000_000;
    const inside = (el, how) => {
      let text = "";
      if (el.matches("details:not([open])")) return read(el.querySelector(":scope > summary"), how);
      for (const child of childrenOf(el)) text += read(child, how);
      return text;
    };
    function read(el, how) {
      if (el?.nodeType === 3 && !how.mute && room > 0) {
        room -= el.length;
        return el.data.replaceAll("\0", "").replace(how.pre ? /[^\S\n]+/g : /\s+/g, " ");
      }
      if (el?.nodeType !== 1 || room < 0 || el.matches("script, style, noscript, input[type=hidden], [inert]")) return "";
      const style = getComputedStyle(el);
      if (style.display === "none" && !el.matches("input[type=file]")) return "";
      if (el.matches("br")) return "\n";
      const visible = style.visibility === "visible";
      if (el.matches("iframe, frame")) return visible && el.offsetWidth > 1 ? `\n\0${number(el)}\n` : "";
      const role = visible ? roleOf(el, style, how.pointed) : "";
      const named = el.matches("label") && el.control && shows(el.control) && isField(el.control) && !el.control.ariaLabel;
      const below = { pre: style.whiteSpace.startsWith("pre"), pointed: style.cursor === "pointer" || !!role, mute: !visible || named || how.named };
      below.named = named || (how.named && !role);
      if (role) below.mute = false;
      let text = isField(el) || style.contentVisibility === "hidden" ? "" : inside(el, below);
      if (el.matches("img, svg, [role=img]") && visible && !tidy(text)) {
        const alt = tidy(el.getAttribute("alt") ?? el.getAttribute("aria-label"));
        text = alt && (how.pointed || role ? ` ${clip(alt, 150)} ` : ` (image: ${clip(alt, 150)}) `);
      }
      if (role) text = control(el, role, text);
      else if (/^h[1-6]$/.test(el.localName) && tidy(text) && !how.pointed) text = `${"#".repeat(el.localName[1])} ${tidy(text)}`;
      else if (el.matches("dialog, [role=dialog], [role=alertdialog], [role=alert]") && tidy(text)) text = `(${el.role ?? "dialog"})\n${text}`;
      else if (el.matches("del, s") && tidy(text)) text = `~~${text}~~`;
      if (style.display === "table-cell") return `${text.length < 400 && !text.includes("\0") ? tidy(text) : text}${el.nextElementSibling ? " | " : ""}`;
      return /^(inline|contents|ruby)/.test(style.display) ? text : `\n${text}\n`;
    }
    function control(el, role, content) {
      if (role === "clickable" && /^\s*\[\d+[^\]]*\]\s*$/.test(content)) return content; // it only wraps another
      const long = content.length > 300 || content.includes("\0");
      const text = long ? "" : tidy(content);
      const label = labelOf(el);
      const hint = ["placeholder", "title", "alt", "name", "href", "id", "class"].map((key) => tidy(el.getAttribute(key))).find(Boolean) ?? "";
      const caption = el.matches("input") && role === "button" ? el.value || el.type : "";
      const name = text.includes(label) ? text : label.includes(text) ? label : `${label}: ${text}`;
      const address = addresses && typeof el.href === "string" ? ` <${clip(el.href, 2000)}>` : "";
      const head = `[${number(el)}${role === "link" ? "" : ` ${role}:`} ${name || caption || (long ? "" : clip(hint, 50))}`.trimEnd();
      return `${head}${stateOf(el, role)}${address}]${long ? content : ""}`;
    }
    const root = document.querySelector("dialog:modal") ?? document.body ?? document.documentElement;
    const lines = read(root, {}).split("\n").map(tidy).filter(Boolean);
    if (room < 0) lines.push("(The rest is too long to show.)");
    return { lines, next, title: document.title, url: location.href, origin: self.origin };
  }

  function element(ref) {
    const el = elements.get(ref)?.deref();
    if (!el?.isConnected) throw `[${ref}] is no longer on the page; take a snapshot`;
    return el;
  }

  /** Where a frame's content starts. */
  function corner(ref) {
    const el = element(ref);
    const { left, top } = el.getBoundingClientRect();
    const { paddingLeft, paddingTop } = getComputedStyle(el);
    return { x: left + el.clientLeft + parseFloat(paddingLeft), y: top + el.clientTop + parseFloat(paddingTop) };
  }

  /** A place where the pointer reaches the element, once that is in view, at rest and uncovered. */
  async function point(ref) {
    let why = "is not visible";
    for (let tries = 0; tries < 12; tries++) {
      const el = element(ref);
      if (tries % 4 === 1) el.scrollIntoView({ block: tries === 5 ? "end" : "center", inline: "center", behavior: "instant" });
      if (tries > 0) await pause(tries < 2 ? 35 : 90);
      if (el.matches(":disabled")) why = "is disabled";
      const moving = document.getAnimations().some((move) => move.playState === "running" && within(el, move.effect?.target));
      if (el.matches(":disabled") || (moving && tries < 6)) continue;
      const parts = [el, ...(el.labels ?? [])];
      for (const box of [...parts, ...el.children].flatMap((part) => [...part.getClientRects()])) {
        const [left, right, top, bottom] = [Math.max(box.left, 0), Math.min(box.right, innerWidth), Math.max(box.top, 0), Math.min(box.bottom, innerHeight)];
        for (const share of right > left && bottom > top ? [0.5, 0.1, 0.9] : []) {
          const [x, y] = [left + (right - left) * share, top + (bottom - top) * share];
          const hit = el.getRootNode().elementFromPoint(x, y);
          if (parts.some((part) => within(hit, part)) || (hit && hit === el.getRootNode().host)) return { x, y };
          if (hit) why = `is covered by <${hit.localName}> ${JSON.stringify(clip(tidy(hit.innerText), 80))}`;
        }
      }
    }
    throw `[${ref}] ${why}`;
  }

  function changed(el) {
    for (const type of ["input", "change"]) el.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
  }

  function focus(ref) {
    const el = element(ref);
    el.focus();
    if (!within(el.getRootNode().activeElement, el)) throw `[${ref}] takes no keys; click it, or choose a field`;
    return el;
  }

  /** Readies a field to be typed over, and returns true; or sets one that is not typed in. */
  function fill(ref, text) {
    if (element(ref).matches("select")) return select(ref, text);
    if (element(ref).matches(":disabled, [readonly], [type=file], [type=checkbox], [type=radio], button, a")) throw `[${ref}] cannot be typed in`;
    const el = focus(ref);
    if (/^(date|time|datetime-local|month|week|color|range)$/.test(el.type)) {
      const before = el.value;
      el.value = text;
      if (el.value.toLowerCase() === text.toLowerCase()) return changed(el);
      el.value = before;
      throw `[${ref}] does not take that; write a value like 2030-12-31, 23:59, 2030-12-31T23:59, #ff0000 or a number in its range`;
    }
    if (el.select) el.select();
    else getSelection().selectAllChildren(el);
    return true;
  }

  function select(ref, text) {
    const el = element(ref);
    if (!el.matches("select:enabled")) throw `[${ref}] is no enabled select; click it, and then the option`;
    const options = [...el.options].filter((option) => !option.disabled);
    const chosen = (el.multiple ? text.split("|") : [text]).map((wanted) => {
      const key = tidy(wanted).toLowerCase();
      const near = options.filter((option) => tidy(option.label).toLowerCase().includes(key));
      const exact = near.find((option) => tidy(option.label).toLowerCase() === key) ?? options.find((option) => option.value === wanted);
      if (exact || near.length === 1) return exact ?? near[0];
      throw `[${ref}] has no one such option; it has ${clip((near.length ? near : options).map((option) => tidy(option.label)).join("|"), 6000)}`;
    });
    for (const option of el.options) option.selected = chosen.includes(option);
    changed(el);
  }

  /** Resolves when the document has stopped changing, or has gone on for too long. */
  async function quiet() {
    let busy = true;
    const observer = new MutationObserver(() => (busy = true));
    observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
    for (let round = 0; busy && round < 12; round++) {
      busy = false;
      await pause(round ? 40 : 18); // a frame's time shows whether anything has begun
    }
    observer.disconnect();
  }

  let marks;
  /** Draws the numbers of the controls in view, or takes them away. */
  function mark(on) {
    marks?.remove();
    if (!on) return;
    marks = Object.assign(document.createElement("div"), { popover: "manual" });
    marks.style.cssText = "all:initial;position:fixed;inset:0;pointer-events:none";
    for (const [ref, weak] of elements) {
      const el = weak.deref();
      const box = el?.isConnected && !el.matches("iframe, frame") && el.getClientRects()[0];
      if (!box || !within(el.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2), el)) continue;
      const tag = marks.appendChild(Object.assign(document.createElement("div"), { textContent: ref }));
      tag.style.cssText = `all:initial;position:fixed;left:${box.x}px;top:${Math.max(box.y - 9, 0)}px;font:bold 11px/12px sans-serif;color:#fff;background:#c01;padding:0 2px`;
    }
    document.documentElement.appendChild(marks).showPopover();
  }

  return {
    snapshot, element, corner, point, fill, select, quiet, mark,
    focus: (ref) => void focus(ref),
    isFile: (ref) => element(ref).matches("input[type=file]"),
    reveal: (ref) => element(ref).scrollIntoView({ block: "center", behavior: "instant" }),
    save: () => Object.assign(document.createElement("a"), { href: location.href, download: "" }).click(),
    storage: () => ({ [self.origin]: { ...localStorage } }),
    length: () => document.body?.innerText.length ?? 0,
    html: () => [location.href, document.documentElement.outerHTML.slice(0, 5 << 20)],
  };
})();
