"""Small inputs with three planted groups. Item i belongs to group i % 3."""

import csv
import json
import random
from datetime import datetime, timedelta

import numpy as np

_WORDS = """
football goal striker referee stadium league penalty coach keeper trophy defender season
recipe oven flour butter garlic simmer sauce pastry roast pepper dough kitchen
股票 银行 利率 基金 投资 债券 汇率 贷款 证券 利润 股东 上市
"""
TOPICS = [line.split() for line in _WORDS.strip().splitlines()]
SECTIONS = ("news", "shop", "help")


def groups(count):
    return np.arange(count) % 3


def blobs(count=150, dimensions=4, seed=0):
    """Group g lies far out along column g."""
    return 30 * np.eye(3, dimensions)[groups(count)] + np.random.default_rng(seed).normal(size=(count, dimensions))


def texts(count=90, seed=0):
    choose = random.Random(seed)
    return [" ".join(choose.choices(TOPICS[group], k=25)) for group in groups(count)]


def write_table(path, count=150, seed=0, ids=None, names=("income", "age", "visits", "noise")):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["id", *names])
        for number, row in enumerate(blobs(count, len(names), seed).round(3) + 100):
            writer.writerow([ids[number] if ids else f"{number:05}", *row])
    return path


def write_corpus(path, count=90, seed=0):
    lines = [json.dumps({"id": f"doc{number}", "text": text}) for number, text in enumerate(texts(count, seed))]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_log(path, count=90, seed=0):
    choose, lines = random.Random(seed), []
    for number, group in enumerate(groups(count)):
        time = datetime(2024, 5, 1) + timedelta(minutes=10 * number)
        for page in choose.sample(range(5), 5):
            time += timedelta(seconds=choose.randint(20, 60))
            lines.append(
                f"192.0.2.{100 + number} - - [{time:%d}/May/2024:{time:%H:%M:%S} +0000] "
                f'"GET /{SECTIONS[group]}/{page}.html HTTP/1.1" 200 512 "-" "Mozilla/5.0 (X11; Linux) Firefox/125.0"\n'
            )
    path.write_text("".join(lines))
    return path


WRITERS = {"table": (write_table, "csv"), "logs": (write_log, "log"), "docs": (write_corpus, "jsonl")}


def write_input(kind, folder, seed=0, **options):
    write, extension = WRITERS[kind]
    return write(folder / f"{kind}-{seed}.{extension}", seed=seed, **options)
