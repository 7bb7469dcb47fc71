// Builds elements. A string only ever becomes a text node, so no data can become markup.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

/** `name` is a tag with any classes, as in `div.card.padded`. */
export function h(name, attributes, ...children) {
  return build((tag) => document.createElement(tag), name, attributes, children);
}

export function svg(name, attributes, ...children) {
  return build((tag) => document.createElementNS(SVG_NAMESPACE, tag), name, attributes, children);
}

/** Lists are flattened, and `false`, `null` and `undefined` are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

/** As `fill`, unless the user is at work inside it. */
export function refill(element, ...children) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(element, true);
  if (!isSelected && !element.contains(document.activeElement)) {
    fill(element, children);
  }
}

function build(create, name, attributes, children) {
  const [tag, ...classes] = name.split(".");
  const element = create(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith("on")) {
      element.addEventListener(key.slice(2), value);
    } else if (key === "style") {
      Object.assign(element.style, value);
    } else if (value !== false && value != null) {
      element.setAttribute(key, value === true ? "" : value);
    }
  }
  return fill(element, children);
}
