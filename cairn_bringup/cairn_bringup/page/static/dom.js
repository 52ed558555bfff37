// Text only ever goes into the page as text.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function write(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
  $(id).hidden = !text;
}

// Rebuilt only when `items` change, or a button would be replaced under the finger.
export function fill(id, items, toElement) {
  const key = JSON.stringify(items);
  if ($(id).key !== key) $(id).replaceChildren(...items.map(toElement));
  $(id).key = key;
}

let fading;

export function say(sentence, refused = false) {
  write("said", sentence);
  $("said").classList.toggle("refused", refused);
  clearTimeout(fading);
  fading = setTimeout(() => write("said", ""), refused ? 10_000 : 5_000);
}

export function ask(question, yes) {
  write("question", question);
  write("yes", yes);
  $("ask").returnValue = "";
  $("yes").onclick = () => $("ask").close("yes");
  $("no").onclick = () => $("ask").close();
  $("ask").showModal();
  return new Promise((answer) => ($("ask").onclose = () => answer($("ask").returnValue === "yes")));
}
