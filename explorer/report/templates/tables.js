// A click on a header sorts by its column: numbers largest first, names in order. Another click reverses it.
for (const button of document.querySelectorAll("table.sortable th button")) {
  const header = button.parentElement;
  header.addEventListener("click", () => {
    const body = header.closest("table").tBodies[0];
    const isNumeric = header.classList.contains("number");
    const before = header.getAttribute("aria-sort");
    const ascends = before ? before === "descending" : !isNumeric;
    const direction = ascends ? 1 : -1;
    const names = new Intl.Collator("en", { numeric: true });
    const compare = (a, b) => {
      if (!isNumeric) return direction * names.compare(a.textContent, b.textContent);
      // A row without a figure goes last, either way.
      const [hasA, hasB] = ["value" in a.dataset, "value" in b.dataset];
      return hasA && hasB ? direction * (a.dataset.value - b.dataset.value) : hasB - hasA;
    };
    const column = header.cellIndex;
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
    for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", ascends ? "ascending" : "descending");
  });
}
