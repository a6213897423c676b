"use strict";
// Keys and class names enter the page as text nodes and properties only, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const KINDS = { label: "Wrong labels", outlier: "Fit no class", copy: "Copies across splits" };
const PAGE = 50; // cards in the document at once
const STORE = `shardwright-audit ${data.version}`;
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const className = (label) => data.classes[label] ?? "unlabelled";
const ofKind = (kind) => data.cards.filter((card) => card.kind === kind);

let choices = new Map(); // by key: {action, name} to relabel, {action, line} to drop, or {action} to accept
let kind = data.cards[0]?.kind ?? "label";
let at = 0; // the current card, among those of its kind
let drawn = []; // {card, article} of the cards in the document

function stored(use) {
  try {
    use(localStorage);
  } catch {
    byId("notice").textContent = "This browser does not keep your choices. Save the files before you leave the page.";
  }
}

// Read before every change, so that two tabs of one report do not overwrite each other.
function recall() {
  stored((storage) => {
    if (!byId("notice").textContent) choices = new Map(JSON.parse(storage.getItem(STORE) ?? "[]"));
  });
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const isolated = (text) => element("bdi", {}, text);
const image = (shown) => element("img", { src: `data:image/jpeg;base64,${shown.image}`, alt: shown.key, title: shown.key });
const figure = (content, ...caption) => element("figure", {}, content, element("figcaption", {}, ...caption));

function typical(role, label) {
  if (!data.classes[label]) return [];
  const strip = element("div", { className: "strip" }, ...(data.typical[label] ?? []).map(image));
  return [figure(strip, `${role}: `, isolated(className(label)))];
}

function choose(card, choice) {
  recall();
  if (choice) choices.set(card.key, choice);
  else choices.delete(card.key);
  stored((storage) => storage.setItem(STORE, JSON.stringify([...choices])));
  refresh();
}

function chooseClass(card, input) {
  const typed = input.value.trim().normalize();
  const alike = data.classes.filter((known) => known.trim().normalize().toLowerCase() === typed.toLowerCase());
  const found = data.classes.includes(input.value) ? input.value : alike.length === 1 ? alike[0] : null;
  input.setCustomValidity(found === null && typed ? "The dataset has no such class." : "");
  if (!input.reportValidity() || !typed) return false;
  input.value = "";
  choose(card, found === data.classes[card.label] ? { action: "accept" } : { action: "relabel", name: found });
  return true;
}

function draw(card, index) {
  const button = (action, choice, disabled, ...text) =>
    element("button", { name: action, disabled, onclick: () => choose(card, choice) }, ...text);
  const suggested = card.original ? undefined : data.classes[card.suggested];
  const unlisted = card.exclusion === null; // a key with a line break fits in no list
  const input = element("input", { placeholder: "Another class", ariaLabel: "Another class" });
  input.setAttribute("list", "classes");
  input.onchange = () => chooseClass(card, input);
  input.oninput = () => input.setCustomValidity("");
  input.onkeydown = (event) => {
    if (event.key === "Enter" && chooseClass(card, input)) go(index + 1);
    if (event.key === "Escape") {
      input.value = "";
      go(index);
    }
  };
  const caption = (shown) => [isolated(className(shown.label)), ` in ${shown.split}`];
  const beside = card.original
    ? [figure(image(card.original), ...caption(card.original), ": ", isolated(card.original.key))]
    : [...typical("Given", card.label), ...typical("Suggested", card.suggested)];
  const score = card.kind === "label" ? `, score ${card.score.toFixed(2)}` : "";
  return element(
    "article",
    { tabIndex: -1, onpointerdown: () => mark(index) },
    element("p", {}, element("span", { className: "soft" }, `${index + 1}. `), isolated(card.key), score),
    element("div", { className: "images" }, figure(image(card), ...caption(card)), ...beside),
    element(
      "div",
      { className: "actions" },
      button("accept", { action: "accept" }, unlisted, "Accept"),
      ...(suggested ? [button("relabel", { action: "relabel", name: suggested }, false, "Relabel as ", isolated(suggested))] : []),
      input,
      button("drop", { action: "drop", line: card.exclusion }, unlisted, "Drop"),
      button("undo", null, false, "Undo"),
      element("span", { className: "outcome" }),
    ),
  );
}

// An apostrophe keeps a spreadsheet from running a cell as a formula. --relabel takes it off again.
const cell = (text) => `"${text.replace(/^(?=[=+\-@])/, "'").replaceAll('"', '""')}"`;

// The lines of each file: what the version's recipe already held, and what was chosen here.
function files() {
  const chosen = (action) => [...choices].filter(([, choice]) => choice.action === action);
  const classes = new Map([...data.earlier.relabel, ...chosen("relabel").map(([key, choice]) => [key, choice.name])]);
  return {
    "relabel.csv": [...classes].map((row) => row.map(cell).join(",")),
    "reviewed.txt": [...new Set([...data.earlier.reviewed, ...chosen("accept").map(([key]) => key)])],
    "exclude.txt": [...new Set([...data.earlier.exclude, ...chosen("drop").map(([, choice]) => choice.line)])],
  };
}

function save(file) {
  recall();
  const lines = [...(file.endsWith(".csv") ? ["key,class"] : []), ...files()[file]];
  const href = URL.createObjectURL(new Blob(lines.map((line) => `${line}\n`)));
  element("a", { href, download: file }).click();
}

function refresh() {
  for (const { card, article } of drawn) {
    const choice = choices.get(card.key);
    article.dataset.choice = choice?.action ?? "";
    for (const button of article.querySelectorAll("button")) {
      const other = button.name === "relabel" && choice?.name !== data.classes[card.suggested];
      button.ariaPressed = button.name === choice?.action && !other;
    }
    const outcomes = { accept: ["Accepted"], relabel: ["Now ", isolated(choice?.name)], drop: ["Dropped"] };
    article.querySelector(".outcome").replaceChildren(...(outcomes[choice?.action] ?? []));
  }
  for (const button of byId("kinds").children) {
    const cards = ofKind(button.name);
    const decided = cards.filter((card) => choices.has(card.key)).length;
    button.textContent = `${KINDS[button.name]} ${count(decided)}/${count(cards.length)}`;
    button.ariaPressed = button.name === kind;
  }
  for (const [file, lines] of Object.entries(files())) {
    const button = byId(`save-${file.split(".")[0]}`);
    button.textContent = `Save ${file} (${count(lines.length)})`;
    button.onclick = () => save(file);
  }
}

function mark(index) {
  at = index;
  drawn.forEach(({ article }, place) => article.classList.toggle("current", place === at % PAGE));
}

function go(index, scroll = true) {
  const cards = ofKind(kind);
  index = Math.max(0, Math.min(index, cards.length - 1));
  const first = index - (index % PAGE);
  if (!cards.length || drawn[0]?.card !== cards[first]) {
    drawn = cards.slice(first, first + PAGE).map((card, place) => ({ card, article: draw(card, first + place) }));
    byId("cards").replaceChildren(...drawn.map(({ article }) => article));
    const more = data.totals[kind] > cards.length ? `. The CSV file goes on, to ${count(data.totals[kind])}` : "";
    const range = `${count(first + 1)} to ${count(first + drawn.length)} of ${count(cards.length)}${more}`;
    byId("place").textContent = cards.length ? range : "None was found.";
    Object.assign(byId("previous"), { disabled: !first, onclick: () => go(first - PAGE) });
    Object.assign(byId("next"), { disabled: first + PAGE >= cards.length, onclick: () => go(first + PAGE) });
    refresh();
  }
  mark(index);
  const current = drawn[index % PAGE]?.article;
  current?.focus({ preventScroll: true });
  if (scroll) current?.scrollIntoView({ block: "nearest" });
}

// Each kind opens at its first undecided card, so a reload carries on where the review stopped.
function show(wanted) {
  kind = wanted;
  const open = ofKind(kind).findIndex((card) => !choices.has(card.key));
  go(open, open > 0 || scrollY > 0);
}

document.onkeydown = (event) => {
  const article = drawn[at % PAGE]?.article;
  if (!article || event.target.tagName === "INPUT" || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const step = { j: 1, arrowdown: 1, k: -1, arrowup: -1 }[key];
  const button = article.querySelector(`[name=${{ a: "accept", r: "relabel", d: "drop", u: "undo" }[key]}]:enabled`);
  if (step) go(at + step);
  else if (key === "c") article.querySelector("input").focus();
  else if (button) {
    button.click();
    go(at + (key !== "u"));
  } else return;
  event.preventDefault();
};

for (const known of data.classes) byId("classes").append(element("option", { value: known }));
for (const each in KINDS) byId("kinds").append(element("button", { name: each, onclick: () => show(each) }));
recall();
show(kind);
