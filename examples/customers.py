"""Write a table of 2,000 made-up customers in four segments: python examples/customers.py FILE.csv

Then: gpuclust table FILE.csv --describe churned -o out
"""

import csv
import sys

import numpy as np

COLUMNS = ("orders_per_year", "average_basket", "discount_percent", "days_since_order")
# How many customers each segment has, its median of each column, and the share that leaves.
SEGMENTS = {
    "regulars": (800, (40, 35, 6, 9), 0.06),
    "bargain hunters": (550, (14, 20, 35, 25), 0.22),
    "lapsed": (400, (2, 45, 10, 300), 0.58),
    "big spenders": (250, (8, 420, 2, 40), 0.11),
}


def main(path: str) -> None:
    random = np.random.default_rng(0)
    counts, medians, rates = map(np.array, zip(*SEGMENTS.values(), strict=True))
    segments = random.permutation(np.repeat(range(len(counts)), counts))
    rows = (medians[segments] * random.lognormal(sigma=0.3, size=(segments.size, len(COLUMNS)))).round(1)
    churned = np.where(random.random(segments.size) < rates[segments], "yes", "no")
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["customer_id", *COLUMNS, "churned"])
        writer.writerows([f"C{place + 1:04}", *row, churned[place]] for place, row in enumerate(rows.tolist()))


if __name__ == "__main__":
    main(sys.argv[1])
