// Quarto's search box asks `window.Fuse` for matches. This stands in for it, to put the pages for
// users before the source notebooks, which outnumber them and use all the same words.
(() => {
  const PARTS = [
    { name: "Reference", paths: /^docs\/reference\/(?!index)/, forUsers: true, weight: 2 },
    { name: "Guides", paths: /^nbs\/guide\//, forUsers: true, weight: 2 },
    { name: "Guides", paths: /^nbs\/index/, forUsers: true, weight: 1 },
    { name: "Course", paths: /^nbs\/course\//, forUsers: true, weight: 1 },
    { name: "Look up", paths: /^docs\/(?!architecture|contents)/, forUsers: true, weight: 1 },
    { name: "Glossary", paths: /^nbs\/glossary/, forUsers: true, weight: 1 },
    { name: "How it works", paths: /./, forUsers: false, weight: 1 },
  ];
  const SECTIONS_PER_PAGE = 3;

  const plain = (text) => (text ?? "").toLowerCase().replace(/\s+/g, " ").trim();

  // Zero unless the entry has every word.
  function relevance({ title, section, text }, phrase) {
    const words = phrase.split(" ");
    if (!words.every((word) => [title, section, text].some((part) => part.includes(word)))) return 0;
    const isItsName = title === phrase || title.endsWith(`.${phrase}`);
    const mentions = text.split(phrase).length - 1;
    return (
      1 +
      100 * isItsName +
      20 * title.includes(phrase) +
      10 * section.includes(phrase) +
      3 * Math.log2(1 + mentions)
    );
  }

  window.Fuse = class {
    entries = [];

    add(item) {
      const page = item.href.split("#")[0];
      const [title, section, text] = [item.title, item.section, item.text].map(plain);
      const { name, forUsers, weight } = PARTS.find(({ paths }) => paths.test(page));
      item.crumbs = [name, item.title];
      this.entries.push({ item, page, title, section, text, forUsers, weight });
    }

    search(query, { limit }) {
      const phrase = plain(query);
      const shown = {};
      return this.entries
        .map((entry) => ({ ...entry, score: entry.weight * relevance(entry, phrase) }))
        .filter(({ score }) => score > 0)
        .sort((a, b) => b.forUsers - a.forUsers || b.score - a.score)
        .filter(({ page }) => (shown[page] = (shown[page] ?? 0) + 1) <= SECTIONS_PER_PAGE)
        .slice(0, limit);
    }
  };
})();
