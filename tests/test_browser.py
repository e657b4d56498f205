"""Every page of the built book, as a reader meets it: on a desktop or a phone, by keyboard."""

import re

import pytest

from book_site import DESKTOP, PAGES, PHONE, ROOT, local, read

pytestmark = pytest.mark.browser

PAGE_BUDGET = 1.5e6
# With every fold open. A phone may scroll a wide formula; a desktop should not have to.
CLIPPED = """desktop => {
  const article = document.querySelector('article'), edge = article.getBoundingClientRect().right;
  article.querySelectorAll('details').forEach(fold => fold.open = true);
  const scrolls = node => node != article && (
    /auto|scroll/.test(getComputedStyle(node).overflowX) || scrolls(node.parentElement));
  const left = node => node.getBoundingClientRect().left;
  const where = node => (node.closest('p, td, section').textContent.trim()).slice(0, 60);
  return [
    ...[...article.querySelectorAll('mjx-container > svg, img, table, code, .book-player *')]
      .filter(node => node.getBoundingClientRect().right > edge + 2 && !scrolls(node))
      .map(node => 'cut off: ' + node.tagName + ' in ' + where(node)),
    ...[...article.querySelectorAll('div.math')]
      .filter(node => [...node.querySelectorAll('use')].some(sign => left(sign) < left(node) - 2))
      .map(node => 'start hidden: ' + node.textContent),
    ...[...article.querySelectorAll('div.math, .book-figure, .stream pre')]
      .filter(node => desktop && node.scrollWidth > node.clientWidth + 2)
      .map(node => `too wide by ${node.scrollWidth - node.clientWidth}: ${node.textContent}`),
  ];
}"""
SHOWN = "images => images.filter(image => image.offsetParent).map(image => image.dataset.label)"


def clipped(page):
    found = []
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        found += page.evaluate(CLIPPED, size == DESKTOP)
    return found


def weight(page):
    """The page and its pictures. The theme and MathJax are fetched once for the whole book."""
    sources = page.eval_on_selector_all("img", "images => images.map(image => image.src)")
    files = [page.url, *(source for source in sources if not source.startswith("data:"))]
    return sum(local(url).stat().st_size for url in files)


def move_by_keyboard(page, player):
    slider, images = player.get_by_role("slider"), player.locator("img")
    labels = images.evaluate_all("images => images.map(image => image.dataset.label)")
    assert len(set(labels)) == len(labels) > 2 and slider.get_attribute("aria-label")
    assert images.evaluate_all("images => new Set(images.map(image => image.src)).size") > 2
    for key, label in [("End", labels[-1]), ("Home", labels[0]), ("ArrowRight", labels[1])]:
        slider.press(key)
        assert images.evaluate_all(SHOWN) == [label]
        assert player.locator("output").text_content() == label
        assert slider.get_attribute("aria-valuetext") == label
    if (button := player.get_by_role("button")).count():
        button.press("Enter")
        assert button.text_content() == "Pause"
        page.wait_for_function("slider => slider.value > 1", arg=slider.element_handle())
        page.evaluate(
            "button => button.textContent == 'Pause' && button.click()", button.element_handle()
        )
        assert button.text_content() == "Play" and images.evaluate_all(SHOWN) != [labels[1]]


def unfold_by_keyboard(fold):
    body = fold.locator("> p").first
    assert not body.is_visible()
    fold.locator("> summary").press("Enter")
    assert body.is_visible() and body.text_content().strip()


@pytest.mark.parametrize("name", PAGES)
def test_a_page_has_no_faults(visit, name):
    page, faults = visit(name)
    assert faults == []
    assert weight(page) < PAGE_BUDGET
    if name.startswith(("chapters", "exercises")):
        assert page.locator("a.btn-launch-button").is_visible()
    if name.startswith("chapters"):
        source = read(ROOT / f"{name}.ipynb")
        assert page.locator(".book-figure").count() == source.count("**Figure ") > 0
        assert page.locator(".admonition.result").count() > 0
        assert page.locator("mjx-container").count() > 0

        players, folds = page.locator(".book-player"), page.locator("article details:not(.hide)")
        assert players.count() == len(re.findall(r"plots\.(?:slider|animate)\(", source)) > 0
        for player in players.all():
            move_by_keyboard(page, player)
        assert folds.count() == source.count("<details>") > 0
        assert not page.locator("article details[open]").count()
        for fold in folds.all():
            unfold_by_keyboard(fold)
    assert clipped(page) == []


def test_no_line_starts_with_the_stop_after_a_formula(visit):
    page, _ = visit("chapters/01_value_iteration")
    loose = """formulas => formulas.filter(node => /^[.,]/.test(node.nextSibling?.nodeValue))
      .map(node => getComputedStyle(node.parentElement).whiteSpace)"""
    assert set(page.locator("article span.math").evaluate_all(loose)) == {"nowrap"}


def algorithms():
    """What a reader would type, and the chapter that should come among the first results."""
    table = re.findall(r"\| ([^|]+), Algorithm (\d+)\.", read(ROOT / "docs/results.md"))
    boxes = [
        (name.split(", ")[0], path.name[:2])
        for path in sorted(ROOT.glob("chapters/*.ipynb"))
        for name in re.findall(r"> \*\*Algorithm \S+ \((.*?)\)\.\*\*", read(path))
    ]
    others = [("Double DQN", 9), ("nearest neighbours", 3), ("MBS", 13), ("doubly robust", 16)]
    return sorted({(name, int(chapter)) for name, chapter in table + boxes + others})


def test_search_finds_each_algorithm(visit):
    page, _ = visit("search")
    page.wait_for_function("Search.hasIndex()")
    results = "query => Search._performSearch(...Search._parseQuery(query)).reverse()"
    missed = {}
    for name, chapter in algorithms():
        first = [result[0] for result in page.evaluate(results, name)[:5]]
        if not any(found.startswith(f"chapters/{chapter:02}") for found in first):
            missed[name] = first
    assert not missed


def test_the_search_box_leads_to_an_algorithms_box(visit):
    page, _ = visit("docs/welcome")
    page.keyboard.press("Control+k")
    page.keyboard.type("EMaQ")
    page.keyboard.press("Enter")
    page.wait_for_url("**/search.html?q=EMaQ")
    first = page.locator("ul.search li a").first
    assert first.get_attribute("href") == "chapters/14_emaq.html#algorithm-14-1"


@pytest.mark.parametrize(
    ("planted", "fault"),
    [
        (r'<span class="math">\(\frac{1}\)</span>', "bad maths"),
        (r'<span class="math">\(\nosuchmacro\)</span>', "unknown macro"),
        (r'<span class="math">\({x\)</span>', "raw maths"),
        ("<p>$x$</p>", "raw markup"),
        ('<img src="nothing.png" alt="A picture that is not there at all">', "broken image"),
        ('<a href="notation.html#nowhere">link</a>', "broken link"),
        ('<img src="../../beyond-the-book.png">', "outside request"),
        ('<img src="../_static/route.png">', "no alt text"),
        ("<pre> 40%|####  | 4/10</pre>", "progress bar"),
        ('<p><code style="margin-left: 900px">x</code></p>', "cut off"),
        (rf'<div class="math">\[{"x + " * 60} x\]</div>', "too wide"),
        (rf'<div class="math">\[{"x + " * 60} x \tag{{1}}\]</div>', "too wide"),
        (r'<div class="math" style="direction: rtl">\[x \hspace{30em} \tag{1}\]</div>', "start"),
    ],
)
def test_a_planted_fault_is_found(visit, planted, fault):
    page, faults = visit("docs/notation", lambda html: html.replace("</h1>", f"</h1>{planted}"))
    assert any(found.startswith(fault) for found in faults + clipped(page)), faults
