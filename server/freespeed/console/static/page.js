// Small things that every part of the page does.

export const element = (id) => document.getElementById(id);
export const make = (tag, textContent = "") => Object.assign(document.createElement(tag), { textContent });
export const times = (rate) => `${Number(rate.toFixed(rate < 0.1 ? 3 : 2))}×`;
export const seconds = () => performance.now() / 1000;

export function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}
