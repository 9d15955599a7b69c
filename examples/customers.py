"""Write a table of 2,000 made-up customers in four segments: python examples/customers.py FILE.csv"""

import csv
import sys

import numpy as np

COLUMNS = ("orders_per_year", "average_basket", "discount_percent", "days_since_order")
# How many customers each segment has, and its median of each column.
SEGMENTS = {
    "regulars": (800, (40, 35, 6, 9)),
    "bargain hunters": (550, (14, 20, 35, 25)),
    "lapsed": (400, (2, 45, 10, 300)),
    "big spenders": (250, (8, 420, 2, 40)),
}


def main(path: str) -> None:
    random = np.random.default_rng(0)
    medians = np.vstack([np.tile(median, (count, 1)) for count, median in SEGMENTS.values()])
    rows = random.permutation(medians * random.lognormal(sigma=0.22, size=medians.shape)).round(2)
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["customer_id", *COLUMNS])
        writer.writerows([f"C{number:04}", *row] for number, row in enumerate(rows.tolist(), 1))


if __name__ == "__main__":
    main(sys.argv[1])
