"use strict";
const [impl, words, state, matches] = ["impl", "words", "state", "matches"].map((id) => document.getElementById(id));
const findings = [...document.querySelectorAll(".finding")].map((node) => ({
  node,
  text: node.textContent.toLowerCase(),
  section: node.closest("section"),
}));

function filter() {
  for (const node of document.querySelectorAll("[data-impl]")) {
    node.hidden = impl.value !== "" && !node.dataset.impl.split(" ").includes(impl.value);
  }
  // An area's full name, which a click in the grid enters, means that area alone.
  const isArea = findings.some(({ node }) => node.dataset.area === words.value);
  const wanted = words.value.toLowerCase().split(/\s+/).filter(Boolean);
  const filled = new Set();
  let count = 0;
  for (const { node, text, section } of findings) {
    const fits = isArea ? node.dataset.area === words.value : wanted.every((word) => text.includes(word));
    node.hidden = section.hidden || !fits || (state.value !== "" && node.dataset.state !== state.value);
    if (!node.hidden) {
      filled.add(section);
      count += 1;
    }
  }
  for (const section of document.querySelectorAll(".findings")) {
    section.hidden ||= wanted.length > 0 && !filled.has(section);
  }
  matches.value = `${count} of ${findings.length} shown`;
}

for (const control of [impl, words, state]) {
  control.addEventListener("input", filter);
  control.closest("[hidden]")?.removeAttribute("hidden");
}
for (const link of document.querySelectorAll("[data-pick]")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    [impl.value, words.value, state.value] = [link.dataset.pick, link.dataset.area, link.dataset.state];
    filter();
    document.getElementById("findings").scrollIntoView();
  });
}
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#fault-']");
  if (link) document.querySelector(link.hash).open = true;
});
document.querySelector(".fault:target")?.setAttribute("open", "");
filter();
