const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// In a large fabric, what is marked could lie under other wires, or outside the frame.
function bringMarksForward(picture) {
  for (const wire of all('.wire[data-mark]:not([data-mark=""]), .wire.trail', picture)) wire.parentNode.append(wire);
  const marked = picture.querySelector(".node.trail") ?? picture.querySelector('[data-mark]:not([data-mark=""])');
  if (!marked) return;
  const [inner, frame] = [marked, picture].map((each) => each.getBoundingClientRect());
  picture.scrollLeft += inner.x + inner.width / 2 - (frame.x + frame.width / 2);
}
