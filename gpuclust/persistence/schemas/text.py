"""How documents become rows."""

from gpuclust.persistence.schemas import Kind, Migrations

KINDS = {
    "document-vectorizer": Kind(
        "gpuclust.text.vectorizer:DocumentVectorizer",
        {"terms_": "terms", "term_scales_": "terms", "components_": "?terms dimensions", "mean_": "?dimensions"},
    ),
    "document-recipe": Kind("gpuclust.io.documents.load:DocumentRecipe"),
}
FROM_VERSION_1: Migrations = {}
