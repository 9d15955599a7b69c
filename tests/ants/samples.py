"""Seeded inputs with known groups."""

import numpy as np


def blobs(n, d, count, spread=1.0, seed=0):
    """(rows, labels): Gaussians of equal size around centres in [-10, 10]^d, in random order."""
    random = np.random.default_rng(seed)
    labels = random.permutation(n) % count
    return random.uniform(-10, 10, (count, d))[labels] + spread * random.standard_normal((n, d)), labels


def nested(n=1200, d=48, seed=0):
    """(rows, topics, subtopics): 3 topics of 4 subtopics each."""
    random = np.random.default_rng(seed)
    subtopics = random.permutation(n) % 12
    centres = random.standard_normal((3, d)).repeat(4, axis=0) + 0.6 * random.standard_normal((12, d))
    return centres[subtopics] + random.standard_normal((n, d)), subtopics // 4, subtopics


def same_groups(first, second):
    return len(set(zip(first.tolist(), second.tolist(), strict=True))) == len(set(first)) == len(set(second))
