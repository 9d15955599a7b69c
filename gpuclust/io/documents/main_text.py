"""What a reader would call the text of a web page or a Markdown file."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser, LexborNode

from gpuclust.errors import InputError

MAX_NESTING = 5000  # parsing takes time in proportion to its square

_LEAST_STORY = 200  # characters

# A button in a heading is the question of an accordion.
_NEVER_STORY = """script, style, template, svg, iframe, select, textarea, dialog, rt, aside, footer,
    button:not(:is(h2, h3, h4, h5, dt) *), [role=contentinfo], [role=complementary], [role=search], [role=dialog]"""
_FURNITURE = f"""{_NEVER_STORY},
    nav, menu, header:not(article header, main header), [role=navigation], [role=banner], [role=menu]"""
_FOLDED = 'noscript, [hidden], [aria-hidden=true], [style*="display:none"], [style*="display: none"]'
_SMALL_PRINT = ", ".join(f"[class*={word} i], [id*={word} i]" for word in ("foot", "cookie", "consent", "copyright"))
_CONTENT = "main, [role=main], [itemprop=articleBody]"
_FURNITURE_WORD = """(?:(?:site|page|main|top|bottom|left|right|sub|global)[-_]?)?(?:nav|navbar|navigation|menu|menubar
    |foot|footer|masthead|sidebar|breadcrumbs?|crumbs?|toolbar|topbar|cookies?|consent|copyright|comments|share|social
    |related|newsletter|ads?|advert|advertisement|pagination|toc)"""
_IS_FURNITURE = re.compile(rf"(?ix)(?<!\S){_FURNITURE_WORD}(?!\S)")
_MENTIONS_FURNITURE = re.compile(rf"(?ix)(?<![a-z])(?:{_FURNITURE_WORD}|banner|^header)(?![a-z])")
_INLINE = re.compile(
    "a|abbr|acronym|b|cite|code|del|dfn|em|font|i|ins|kbd|mark|q|ruby|s|small|span|strong|su[bp]|time|tt|u|var|wbr"
)
_COPYRIGHT = re.compile(r"(?i)©|all rights reserved|^copyright\b.{0,12}\d{4}|版权所有|版權所有|ICP[备证]")
_CONTAINER_TAG = re.compile(  # all but those that need no end tag
    r"(?i)<(/?)(?!(?:a|p|li|d[dt]|t[dhr]|option|[bh]r|wbr|img|input|meta|link|area|col|source)[\s/>])[a-z][^<>]*(?<!/)>"
)
_SELF_CLOSED = re.compile(r"(?i)<(script|style|title|textarea|iframe)\b[^<>]*/>")  # only XHTML ends these
_HTML_START = re.compile(r"(?i)\s*<(?:!doctype html|\?xml|!--|(?:html|head|body|meta|title|div|p|h\d|article)[\s>])")

_FRONT_MATTER = re.compile(r"(?s)\A(---|\+\+\+)[ \t]*\n(.{0,20000}?)\n\1[ \t]*\n")
_MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])
_ASKS_FOR_SCRIPTS = re.compile(r"(?is)(?=.{0,200}$).*javascript")


@dataclass(frozen=True)
class Text:
    body: str
    title: str = ""


def plain_text(text: str) -> Text:
    """Scraped text is often a whole page."""
    return html_text(text) if _HTML_START.match(text) else Text(text)


def markdown_text(markdown: str) -> Text:
    markdown = re.sub("\r\n?", "\n", markdown)
    front = _FRONT_MATTER.match(markdown)
    title = front and re.search(r"(?m)^title ?[:=](.*)", front[2])
    page = _parsed(_MARKDOWN.render(markdown[front.end() if front else 0 :]))
    page.unwrap_tags(["a"])  # here a list of links is no menu
    body = page.body
    paragraphs = _Prose(body, {node.mem_id for node in body.css("script, style, svg")}).paragraphs if body else []
    return Text("\n".join(paragraphs), title[1].strip(" \"'") if title else "")


def html_text(html: str) -> Text:
    """The page without scripts, menus, footers and lists of links."""
    page = _parsed(html)
    title = page.css_first("title")
    return Text(_story(page.body) if page.body else "", title.text() if title else "")


def _parsed(html: str) -> LexborHTMLParser:
    if html.count("<") > MAX_NESTING:
        steps = (-1 if slash else 1 for slash in _CONTAINER_TAG.findall(html))
        if max(accumulate(steps, lambda depth, step: max(depth + step, 0)), default=0) > MAX_NESTING:
            raise InputError(f"nested more than {MAX_NESTING:,} deep")
    return LexborHTMLParser(_SELF_CLOSED.sub("", html))


def _story(body: LexborNode) -> str:
    """A story may sit in a menu that was never closed."""
    story = _main_prose(body)
    if 4 * len(story) < _LEAST_STORY:
        paragraphs = _Prose(body, {node.mem_id for node in body.css(f"{_NEVER_STORY}, {_SMALL_PRINT}")}).paragraphs
        if sum(map(len, paragraphs)) >= _LEAST_STORY:
            return "\n".join(paragraphs)
    return story


def _main_prose(body: LexborNode) -> str:
    mains = body.css(_CONTENT)
    holds_main = _with_ancestors([body, *mains])
    holds_story = holds_main | _with_ancestors(body.css("article, h1"))
    furniture = {node.mem_id for node in body.css(_FURNITURE)} - holds_main
    panels = [node for node in body.css(_FOLDED) if node.mem_id not in holds_main]
    furniture |= {node.mem_id for node in panels if _INLINE.fullmatch(node.tag or "")}
    suspects = []
    for node in body.css("[class], [id]"):
        names = f"{node.id or ''} {node.attributes.get('class') or ''}".strip()
        if _MENTIONS_FURNITURE.search(names) and node.mem_id not in holds_main:
            suspects.append(node)
            if _IS_FURNITURE.search(names) and node.mem_id not in holds_story:
                furniture.add(node.mem_id)
    prose = _Prose(body, furniture)
    kept = prose.within(mains) or set(range(len(prose.paragraphs)))
    # Folded panels, and the form of a page for readers without scripts, hold prose; hidden labels are short.
    folded = kept & prose.within(panels)
    kept -= folded
    folded = {position for position in folded if not _ASKS_FOR_SCRIPTS.match(prose.paragraphs[position])}
    if prose.length(folded) >= min(_LEAST_STORY, prose.length(kept)):
        kept |= folded
    # A name such as has-sidebar may be that of a wrapper around the story, which shows in its share of the text.
    half = prose.length(kept) / 2
    kept = kept - prose.within(node for node in suspects if prose.length_of(node) < half) or kept
    # Teasers of other pages are marked as articles too, but they are short.
    articles = kept & prose.within(body.css("article"))
    if 2 * prose.length(articles) > prose.length(kept):
        kept = articles
    return "\n".join(prose.paragraphs[position] for position in sorted(kept))


def _with_ancestors(nodes: Iterable[LexborNode]) -> set[int]:
    found: set[int] = set()
    node: LexborNode | None
    for node in nodes:
        while node is not None and node.mem_id not in found:
            found.add(node.mem_id)
            node = node.parent
    return found


class _Prose:
    """The runs of text between block elements, but for furniture, links and copyright lines."""

    def __init__(self, body: LexborNode, furniture: set[int]) -> None:
        self.paragraphs: list[str] = []
        self._reached = [0]  # characters before each paragraph
        self._spans: dict[int, range] = {}  # the paragraphs of each block element
        self._pieces: list[str] = []
        self._links: list[str] = []
        # Each entry: a node, whether it is inside a link, and on the way out of a block its first paragraph.
        pending: list[tuple[LexborNode, bool, int | None]] = [(body, False, None)]
        while pending:
            node, linked, first = pending.pop()
            if first is not None:
                self._end_paragraph()
                self._spans[node.mem_id] = range(first, len(self.paragraphs))
            elif node.is_text_node:
                self._pieces.append(node.text_content or "")
                self._links += self._pieces[-1:] * linked
            elif node.is_element_node and node.mem_id not in furniture:
                if not _INLINE.fullmatch(node.tag or ""):
                    self._end_paragraph()
                    pending.append((node, linked, len(self.paragraphs)))
                linked = linked or (node.tag == "a" and "href" in node.attributes)
                pending += [(child, linked, None) for child in node.iter(include_text=True)][::-1]

    def within(self, nodes: Iterable[LexborNode]) -> set[int]:
        return {position for node in nodes for position in self._spans.get(node.mem_id, ())}

    def length(self, positions: set[int]) -> int:
        return sum(len(self.paragraphs[position]) for position in positions)

    def length_of(self, node: LexborNode) -> int:
        span = self._spans.get(node.mem_id, range(0))
        return self._reached[span.stop] - self._reached[span.start]

    def _end_paragraph(self) -> None:
        text = " ".join("".join(self._pieces).split())
        mostly_links = self._links and 3 * _letters("".join(self._links)) > 2 * _letters(text)
        if text and not mostly_links and not (len(text) < 200 and _COPYRIGHT.search(text)):
            self.paragraphs.append(text)
            self._reached.append(self._reached[-1] + len(text))
        self._pieces, self._links = [], []


def _letters(text: str) -> int:
    return sum(map(str.isalnum, text))
