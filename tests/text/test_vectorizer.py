import random

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from gpuclust import DocumentVectorizer, load, save
from gpuclust.errors import InputError


def corpus(count, topics=4, seed=0):
    rng = random.Random(seed)
    labels = [n % topics for n in range(count)]
    words = [[f"t{label}w{rng.randrange(40)}" for _ in range(12)] for label in labels]
    return [" ".join(own + [f"any{rng.randrange(100)}" for _ in range(9)]) for own in words], labels


def terms(*texts):
    return DocumentVectorizer(min_df=1, max_df=1.0).fit(texts).terms_


def test_term_weights_equal_scikit_learns():
    texts, _ = corpus(200)
    for weighting, options in {"tfidf": {"sublinear_tf": True}, "tf": {"use_idf": False}}.items():
        expected = TfidfVectorizer(min_df=3, max_df=0.5, **options).fit_transform(texts).toarray()
        np.testing.assert_allclose(
            DocumentVectorizer(None, weighting=weighting).fit_transform(texts), expected, atol=1e-6
        )


def test_vectors_are_sums_of_co_occurrence_rows_in_the_leading_singular_directions():
    texts, _ = corpus(300)
    weights = DocumentVectorizer(None).fit_transform(texts).astype(np.float64)
    together = weights.T @ weights
    reduced = normalize(weights @ normalize(together @ np.linalg.svd(weights)[2][:4].T))
    expected = normalize(reduced - reduced.mean(axis=0))
    found = DocumentVectorizer(4).fit_transform(texts)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=0.02)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The CATS aren't in 2024: a co\u00adoperative's MP3!", "cats cooperative mp3"),
        ("Élève e\u0301le\u0300ve l'hôtel", "hôtel élève"),
        ("Москва и МОСКВА\u00a0зимой", "зимой москва"),
        ("हिन्दी भाषा", "भाषा हिन्दी"),
        ("ＧＰＵ ﬁnance " + "x" * 41, "finance gpu"),
        ("我们的GPU在北京加速计算，Привет。", "gpu привет 加速 北京 计算"),
        ("北京的足球", "北京 足球"),
        ("see https://t.co/x?utm_source=news, bit.ly/3abc www.a.org ann@mail.com cats&amp;\x1b[32mdogs", "cats dogs"),
        ('<a href="x://y/z" rel="nofollow">cats</a><br />amzn.eu/d/ab my.bank.app/go dogs.com', "cats dogs"),
        ("北京https://a.cn/新闻?utm_source=weibo，足球 node.js/npm", "js node npm 北京 新闻 足球"),
        ("コーヒーとパスタがよかった。銀行の金利", "コーヒー パスタ 金利 銀行"),
        ("犬と猫がとても好きです", "好き 犬 猫"),
        ("china bank air india", "air bank china india"),
        ("กาแฟและฟุตบอลกับรถยนต์", "กาแฟ ฟุตบอล รถยนต์"),
        ("Interest on the bill for the fire system", "bill fire interest system"),
        ("The war made my son sell the car", "car sell son war"),
        ("Die Katze war mit dem Hund", "hund katze"),
        ("Mój kot nie jest już w domu, ale się bawi", "bawi domu kot"),
        ("broken \ud800 half", "broken half"),
    ],
)
def test_terms(text, expected):
    assert terms(text) == expected.split()


def test_stop_words_and_the_band():
    texts = ["the common pair", "the common pair too few", "common alone", "common lone"]
    assert DocumentVectorizer(min_df=2, max_df=0.5).fit(texts).terms_ == ["pair"]
    assert DocumentVectorizer(min_df=2, max_df=0.5, stop_words=None).fit(texts).terms_ == ["pair", "the"]
    assert DocumentVectorizer(min_df=2, max_df=0.5, stop_words=["PAIR"]).fit(texts).terms_ == ["the"]
    assert DocumentVectorizer(min_df=1, max_df=1.0, max_terms=2).fit(texts).terms_ == ["common", "lone"]


@pytest.mark.parametrize("answer", ["No comment.", "Nothing to add", "Ei kommentteja"])
def test_a_stock_answer_joins_no_topic(answer):
    texts, _ = corpus(60)
    texts[:4] = [f"{text} comment add" for text in texts[:4]]
    vectors = DocumentVectorizer().fit_transform(texts + [answer] * 30)
    assert vectors.any(axis=1).tolist() == [True] * 60 + [False] * 30


def test_short_texts_lie_by_topic_and_not_by_word():
    rng = random.Random(0)
    texts = [" ".join(f"t{n % 3}w{rng.randrange(30)}" for _ in range(3)) for n in range(900)]
    vectors = DocumentVectorizer().fit_transform(texts)
    assert np.median(vectors[::3] @ vectors[::3].T) > 0.2  # most of these pairs share no word
    assert (vectors[::3] @ vectors[1::3].T).max() < 0


def test_a_small_corpus_gets_fewer_dimensions_unless_they_are_asked_for():
    texts, _ = corpus(100)
    assert [DocumentVectorizer(count).fit_transform(texts).shape[1] for count in ("auto", 50)] == [20, 50]


def test_empty_documents_are_zero_rows():
    texts, _ = corpus(40)
    vectors = DocumentVectorizer().fit_transform(["", None, float("nan"), "the 12", "unheard", *texts])
    assert not vectors[:5].any()
    np.testing.assert_allclose(np.linalg.norm(vectors[5:], axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize(
    "texts", [["cats purr"], ["cats purr"] * 7, ["cats purr", "dogs bark"], ["cats purr"] * 8 + ["dogs bark"] * 2]
)
def test_tiny_corpora_give_unit_rows_that_tell_texts_apart(texts):
    vectors = DocumentVectorizer().fit_transform(texts)
    np.testing.assert_array_equal(vectors @ vectors.T > 0.999, np.equal.outer(texts, texts))


def test_the_bits_do_not_depend_on_threads_or_blocks(monkeypatch):
    texts, _ = corpus(400)
    monkeypatch.setattr("gpuclust.core.svd._BLOCK_ROWS", 64)
    monkeypatch.setattr("gpuclust.text.vectorizer._BLOCK_DOCUMENTS", 50)
    results = []
    for threads in (1, 4):
        monkeypatch.setattr("gpuclust.backends.cpu.threads.thread_count", lambda threads=threads: threads)
        results.append((vectorizer := DocumentVectorizer()).fit_transform(iter(texts)))
    np.testing.assert_array_equal(*results)
    np.testing.assert_array_equal(vectorizer.transform(texts[77:80]), results[0][77:80])


def test_a_large_corpus_is_fitted_on_a_sample(monkeypatch):
    monkeypatch.setattr("gpuclust.text.vectorizer.SAMPLE_DOCUMENTS", 200)
    texts, labels = corpus(1000)
    order = np.argsort(labels)
    pipeline = clone(make_pipeline(DocumentVectorizer(), KMeans(4, n_init=3, random_state=0)))
    assert adjusted_rand_score(np.sort(labels), pipeline.fit_predict(np.array(texts)[order])) == 1
    assert pipeline[0].term_scales_.max() <= 1 + np.log(201 / 4) + 1e-6


def test_a_saved_vectorizer_gives_the_same_vectors(tmp_path):
    texts = ["北京足球比赛", "上海股票市场", "football in 北京"]
    save(vectorizer := DocumentVectorizer().fit(texts), tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").transform(texts), vectorizer.transform(texts))


@pytest.mark.parametrize(
    ("options", "texts", "message"),
    [
        ({}, "one text", "list or a column of texts"),
        ({}, [], "no documents"),
        ({}, ["fine", 3], "document 1 is int"),
        ({}, ["", ""], "no words"),
        ({}, ["the", "of 12"], "stop words"),
        ({"min_df": 5}, ["cats"], "min_df and max_df leave no term"),
        ({"max_df": 2}, ["cats"], "max_df must"),
        ({"weighting": "bm25"}, ["cats"], "weighting must"),
        ({"stop_words": "english"}, ["cats"], "stop_words must"),
    ],
)
def test_mistakes_are_named(options, texts, message):
    with pytest.raises(InputError, match=message):
        DocumentVectorizer(**options).fit(texts)


def test_transform_needs_a_fit():
    with pytest.raises(NotFittedError):
        DocumentVectorizer().transform(["cats"])
