// The editor is a transparent textarea over a coloured copy of its text, which also has the line numbers.

export const source = document.getElementById("source");
const copy = document.getElementById("copy");

const TOKEN = new RegExp(
  [
    /(?<comment>--.*)/,
    /(?<string>"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)/,
    /(?<number>\d[\w.]*)/,
    /(?<keyword>(?:and|break|do|else|elseif|end|false|for|function|goto|if|in|local)\b)/,
    /(?<control>(?:nil|not|or|repeat|return|then|true|until|while)\b)/,
    /(?<type>[A-Z]\w*)/,
    /(?<plain>\w+|[^\w"'-]+|-)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

// Makes an element. Strings among its children become text, never markup.
export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function colour(text) {
  const line = element("div", "line");
  for (const { 0: token, groups } of text.matchAll(TOKEN)) {
    line.append(groups.plain ? token : element("span", Object.keys(groups).find((kind) => groups[kind]), token));
  }
  return line;
}

export function repaint() {
  const lines = document.createDocumentFragment();
  for (const text of source.value.split("\n")) lines.append(colour(text));
  copy.replaceChildren(lines);
}

export function markLine(number) {
  copy.querySelector(".faulty")?.classList.remove("faulty");
  copy.children[number - 1]?.classList.add("faulty");
}

export function goToLine(number) {
  const start = source.value.split("\n", number - 1).reduce((sum, line) => sum + line.length + 1, 0);
  source.setSelectionRange(start, start);
  source.focus({ preventScroll: true });
  copy.children[number - 1]?.scrollIntoView({ block: "center" });
}

source.addEventListener("input", repaint);

// Enter keeps the indentation. Tab is left alone, so that the keyboard can leave the editor.
source.addEventListener("beforeinput", (event) => {
  if (event.inputType !== "insertLineBreak") return;
  const before = source.value.slice(0, source.selectionStart);
  const [indentation] = before.slice(before.lastIndexOf("\n") + 1).match(/^ */);
  // Unlike setRangeText(), this can be undone.
  if (indentation && document.execCommand("insertText", false, "\n" + indentation)) event.preventDefault();
});
