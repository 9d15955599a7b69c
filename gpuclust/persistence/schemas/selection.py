"""The levels that a model keeps."""

from gpuclust.persistence.schemas import Kind, Migrations

KINDS: dict[str, Kind] = {}
FROM_VERSION_1: Migrations = {}
