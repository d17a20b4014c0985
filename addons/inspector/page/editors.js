// The editors of values, for an entity's fields and for resources. A table unfolds into editors of its members.

// Makes an input that follows the game's value, but for while it has the focus. Only Enter stores its text; leaving it
// or Escape gives the edit up. `store(text)` says whether it worked, and `input.follow(text)` gives the game's value.
function liveInput(tag, label, store) {
  const input = html(tag, { spellcheck: "false", autocomplete: "off", "aria-label": label });
  // The end of a long number may be out of sight, and must not hide an exponent.
  const atRest = () => input.shown.replace(/^(-?\d\.\d{4})\d+(e[-+]?\d+)$/, "$1…$2");
  input.follow = (text) => {
    input.shown = text;
    if (input !== document.activeElement && input.value !== atRest()) input.value = atRest();
  };
  input.onfocus = () => input.value === input.shown || (input.value = input.shown);
  input.onblur = () => {
    input.value = atRest();
    input.removeAttribute("aria-invalid");
  };
  input.onkeydown = async (event) => {
    if (event.key === "Escape") input.blur();
    if (event.key !== "Enter" || event.isComposing || input.readOnly || (event.shiftKey && tag === "textarea")) return;
    event.preventDefault();
    const text = input.value;
    const stored = await store(text);
    if (input !== document.activeElement || input.value !== text) return;
    if (!stored) return input.setAttribute("aria-invalid", true);
    input.shown = text; // Until the next report, which the command has asked for.
    input.blur();
  };
  return input;
}

// Makes a checkbox that changes only when the game's value does.
function liveCheckbox(label, store) {
  const input = html("input", { type: "checkbox", "aria-label": label });
  input.follow = (text) => (input.checked = (input.shown = text) === "true");
  input.onclick = (event) => {
    event.preventDefault();
    store(`${input.shown !== "true"}`);
  };
  return input;
}

const inputKind = (value) =>
  value.kind === "bool" ? "checkbox" : value.kind === "string" && value.text.includes("\n") ? "textarea" : "input";

// What a value is, for its label.
const kindOf = (value) =>
  value.class ?? (value.isTable ? "table" : value.step ? "" : value.kind + (value.length ? `[${value.length}]` : ""));

// A node of the tree of unfolded tables, which reports take as `unfolded`. Its members have no prototype, since their
// keys come from the game.
const unfolding = () => ({ offset: 0, members: Object.create(null) });

// Makes the editor of one value. `address` says where it is, as the `edit` command takes it. It is unfolded if `siblings`
// has a node under `key`.
function valueEditor(address, first, siblings, key) {
  const store = (text) => command("edit", { ...address, text });
  const kind = inputKind(first);
  const input = kind === "checkbox" ? liveCheckbox(first.name, store) : liveInput(kind, first.name, store);
  if (kind === "textarea") input.title = "Enter stores the text, and Shift+Enter starts a line";
  const name = html("span", { title: first.name });
  const twisty = html("button", { class: "twisty", "aria-label": `Members of ${first.name}` });
  const link = html("div", { class: "linked" });
  const members = html("div", { class: "members" });
  const remove = first.step && html("button", { class: "remove", "aria-label": `Remove ${first.name}` }, "×");
  twisty.onclick = () => {
    if (siblings[key]) delete siblings[key];
    else siblings[key] = unfolding();
    Panel.refreshAll();
  };
  if (remove) {
    remove.onclick = () => confirm(`Remove "${first.name}"?`) && command("edit", { ...address, removes: true });
  }
  const editor = html("div", {}, html("div", { class: "field" }, twisty, html("label", {}, name, input), remove));
  editor.append(link, members);
  editor.update = (value) => {
    // An input keeps still while it has the focus, so the label then has the game's value.
    const isBehind = kind !== "checkbox" && input === document.activeElement && input.value !== value.text;
    morph(name, [new Text(value.name), quiet(isBehind && !value.locked ? ` is ${value.text}` : ` ${kindOf(value)}`)]);
    input.readOnly = value.locked;
    input.follow(value.partial ? "{…}" : value.text);
    twisty.textContent = value.page ? "▾" : "▸";
    twisty.setAttribute("aria-expanded", !!value.page);
    twisty.classList.toggle("unused", !value.isTable || key === undefined);
    morph(link, value.entity ? [entityLink(value.linked ?? { id: value.entity })] : []);
    showMembers(members, address, siblings[key] && value.page, siblings[key]);
  };
  return editor;
}

// Makes the row under a table's members, which pages through them and adds one.
function membersFooter(address, node) {
  const key = html("input", { placeholder: "New key", "aria-label": "New key", required: true });
  const text = html("input", { placeholder: "JSON value", "aria-label": "New value", required: true });
  const form = html(
    "form",
    { class: "controls adder" },
    key,
    text,
    html("button", { "aria-label": "Add the key" }, "+"),
  );
  form.onsubmit = async (event) => {
    event.preventDefault();
    const step = /^-?\d+$/.test(key.value) ? `j${key.value}` : `s${key.value}`;
    if (await command("edit", { ...address, path: [...address.path, step], text: text.value, adds: true }))
      form.reset();
  };
  const [previous, next] = [
    html("button", { "aria-label": "Previous members" }, "‹"),
    html("button", { "aria-label": "Next members" }, "›"),
  ];
  const pager = html("div", { class: "pager" }, previous, html("span"), next);
  const note = emptyNote("This table has more keys than are listed.");
  const footer = html("div", {}, pager, note, form);
  footer.update = ({ page }) => {
    const turn = (pages) => () => {
      node.offset = page.offset + pages * page.size;
      Panel.refreshAll();
    };
    [previous.onclick, next.onclick] = [turn(-1), turn(1)];
    pager.hidden = page.total <= page.size;
    note.hidden = !page.more;
    showRange(pager, page.offset, page.rows.length, page.total);
  };
  return footer;
}

// Shows a page of a table's members, or nothing without a page. `node` is the table's place among those unfolded.
function showMembers(container, address, page, node) {
  if (container.node !== node) container.replaceChildren();
  container.node = node;
  const below = (member) => ({ ...address, path: [...address.path, member.step] });
  reconcile(
    container,
    page ? [...page.rows, { page, isFooter: true }] : [],
    (item) => item.isFooter ?? [item.step, item.name],
    (item) => (item.isFooter ? membersFooter(address, node) : valueEditor(below(item), item, node.members, item.step)),
  );
}
