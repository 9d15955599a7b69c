"""Made-up tables, web logs and documents with planted groups."""

import json
import time
from pathlib import Path

import numpy as np

from bench import datasets

_GROUPS = 6
_AGENTS = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36",
    "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Version/17.5 Mobile Safari/604.1",
)
_ROBOT = "Mozilla/5.0 (compatible; Googlebot/2.1)"


def write_table(path: Path, n: int, d: int) -> dict[str, int]:
    """Returns each id's group, as the writers below do."""
    rows, groups = datasets.blobs(n, d, _GROUPS)
    header = ",".join(["id", *(f"x{column}" for column in range(d))])
    np.savetxt(path, np.column_stack([np.arange(n), rows]), "r%d" + ",%.4f" * d, header=header, comments="")
    return {f"r{row}": group for row, group in enumerate(groups.tolist())}


def write_log(path: Path, lines: int) -> dict[str, int]:
    """A combined log: 40 requests a visitor, of which half are assets, and a robot among every 50 visitors."""
    random = np.random.default_rng(0)
    visitors = max(lines // 40, _GROUPS)
    addresses = [f"10.{visitor >> 16}.{visitor >> 8 & 255}.{visitor & 255}" for visitor in range(visitors)]
    visitor = np.minimum(np.arange(lines) // 40, visitors - 1)
    seconds = 1_700_000_000 + 20 * visitor + 15 * (np.arange(lines) % 40) + random.integers(0, 15, lines)
    section = np.where(random.random(lines) < 0.9, visitor % _GROUPS, random.integers(0, _GROUPS, lines))
    page = (25 * random.random(lines) ** 3).astype(int)
    requests = np.column_stack([seconds, visitor, section, page, random.integers(0, 100, lines)])
    with path.open("w") as log:
        for moment, who, area, number, luck in requests[np.argsort(seconds)].tolist():
            stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(moment))
            url = f"/static/{area}/image{number}.png" if luck % 2 else f"/section{area}/page{number}.html"
            agent = _ROBOT if who % 50 == 49 else _AGENTS[who % 7 % 3]
            log.write(
                f'{addresses[who]} - - [{stamp}] "GET {url} HTTP/1.1" {404 if luck < 2 else 200} {900 + 37 * luck} '
                f'"https://example.com/section{area}/" "{agent}"\n'
            )
    return {address: number % _GROUPS for number, address in enumerate(addresses)}


def documents(n: int) -> tuple[list[str], np.ndarray]:
    """Texts of 150 words with Zipf-like frequencies, of which a third come from the text's own topic."""
    random = np.random.default_rng(0)
    words = np.array(["".join(letters) for letters in random.choice(list("abcdefghiklmnoprstu"), (20_000, 7))])
    topics = random.integers(0, _GROUPS, n)
    ranks = (np.float64(2000) ** random.random((n, 150))).astype(int)
    chosen = ranks + np.where(random.random((n, 150)) < 1 / 3, 2000 * (1 + topics[:, None]), 0)
    return [" ".join(words[row]) for row in chosen], topics


def write_documents(path: Path, n: int) -> dict[str, int]:
    texts, topics = documents(n)
    path.write_text("".join(json.dumps({"id": f"d{row}", "text": text}) + "\n" for row, text in enumerate(texts)))
    return {f"d{row}": topic for row, topic in enumerate(topics.tolist())}
