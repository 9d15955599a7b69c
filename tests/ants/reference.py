"""Both rules as plain loops over Python integers, straight from their formulas."""

from gpuclust.backends.protocol.ants import LIFTED


def _scramble(x):
    x = (x ^ x >> 16) * 0x21F0AAAD % 2**32
    x = (x ^ x >> 15) * 0x735A2D97 % 2**32
    return x ^ x >> 15


def word(key, ant, slot):
    return _scramble((_scramble(key ^ ant) + slot * 0x9E3779B9) % 2**32)


def memory_round(lists, landmarks, cells, radius, resolution, key):
    n, length = len(lists), len(lists[0])
    total = length * (length + 1) // 2
    in_strength = [0] * n
    for remembered in lists[:landmarks]:
        for rank, j in enumerate(remembered):
            in_strength[j] += length - rank

    def tent(a, b):
        return max(0, radius - abs(a % 64 - b % 64)) * max(0, radius - abs(a // 64 - b // 64))

    def similarity(i, cell):
        near = sum((length - rank) * tent(cell, cells[j]) for rank, j in enumerate(lists[i]))
        chance = sum(in_strength[j] * tent(cell, cells[j]) for j in range(landmarks))
        crowd = cells.count(cell) * 2**23 // n if radius > 1 else 0
        return (
            (near * (2**32 // (total * radius**2)) >> 16)
            - chance * resolution // (landmarks * total * radius**2)
            - crowd
        )

    def scout(i, bits):
        cell = cells[lists[i][(bits % 4096) * length // 4096]]
        if radius == 1:
            return cell
        if bits // 4096 % 8 == 0:
            return bits >> 20
        reach = radius // 4
        dx, dy = (byte * (2 * reach + 1) // 256 - reach for byte in (bits >> 16 & 255, bits >> 24))
        return min(max(cell % 64 + dx, 0), 63) + 64 * min(max(cell // 64 + dy, 0), 63)

    moved = list(cells)
    for ant in range((n + 1) // 2):
        if (i := 2 * ant + word(key, ant, 0) % 2) < n:
            home = similarity(i, cells[i]) + (
                2**23 // n if radius > 1 else in_strength[i] * resolution // (landmarks * total)
            )
            best = max((scout(i, word(key, ant, slot)) for slot in (2, 3)), key=lambda cell: similarity(i, cell))
            if word(key, ant, 0) >> 16 < 65536 - home and word(key, ant, 1) >> 16 < 10 * (similarity(i, best) - home):
                moved[i] = best
    return moved


def classic_round(similarities, places, loads, side, radius, slope, key):
    new_places, new_loads = list(places), list(loads)
    for ant, load in enumerate(loads):
        tended = range(ant, len(places), len(loads))
        if load < 0:
            i = tended[word(key, ant, 0) % len(tended)]
            y, x = divmod(places[i], 2**15)
        else:
            i = load
            y, x = (half * side // 65536 for half in divmod(word(key, ant, 1), 65536))
        f = sum(
            similarities[i][j]
            for j, place in enumerate(places)
            if place < LIFTED and (place % 2**15 - x) ** 2 + (place // 2**15 - y) ** 2 <= radius**2
        )
        if word(key, ant, 2) >> 16 < f * slope // 1024:
            new_places[i], new_loads[ant] = y * 2**15 + x, -1
        else:
            new_places[i], new_loads[ant] = places[i] | LIFTED, i
    return new_places, new_loads
