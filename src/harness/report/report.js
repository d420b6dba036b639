// Sorts and filters the table. The page reads the same without it.
"use strict";

const body = document.querySelector("tbody");
const headings = [...document.querySelectorAll("th")];
const collator = new Intl.Collator("en", { numeric: true }); // m=8 before m=64

function compareCells(first, second) {
  return "value" in first.dataset
    ? first.dataset.value - second.dataset.value
    : collator.compare(first.textContent, second.textContent);
}

function sortBy(heading) {
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  headings.forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");

  const cell = (row) => row.cells[heading.cellIndex];
  const hasColumn = (row) => cell(row)?.colSpan === 1;
  const filled = [...body.rows].filter(hasColumn);
  const empty = [...body.rows].filter((row) => !hasColumn(row)); // last, either way
  filled.sort((first, second) => direction * compareCells(cell(first), cell(second)));
  [...filled, ...empty].forEach((row) => body.append(row));
}

function filterBy(query) {
  const words = query.toLowerCase().split(/\s+/);
  for (const row of body.rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
}

headings.forEach((heading) => heading.addEventListener("click", () => sortBy(heading)));
document.querySelector("input").addEventListener("input", (event) => filterBy(event.target.value));
