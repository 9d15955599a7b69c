"""What the two ant benchmarks share: labelled corpora as vectors, and the options that find them."""

import argparse
from pathlib import Path

import numpy as np

from bench.datasets import Corpus, corpus, corpus_names
from gpuclust import DocumentVectorizer


def read_options(description: str) -> tuple[list[Corpus], argparse.Namespace]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds text/NAME.jsonl.gz")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    return [corpus(options.data, name) for name in corpus_names(options.data)], options


def vectors(documents: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """(rows, labels) of the documents that have a known term."""
    rows = DocumentVectorizer().fit_transform(documents.texts)
    has_terms = rows.any(axis=1)
    return rows[has_terms], documents.labels[has_terms]
