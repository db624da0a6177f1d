"""Holds all use of gensim, which is slow to import and so is loaded on first use."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tidewalk.errors import InputError
from tidewalk.graph.arrays import Vectors
from tidewalk.graph.embedding.skipgram import Model, TrainingBatch
from tidewalk.graph.options import GraphOptions
from tidewalk.graph.walks.steps import STOP

# gensim has no weight decay. Rows are cut back to this length, which a single build stays under.
_MAX_NORM = 8.0


def keyed_vectors(names: list[str], vectors: Vectors) -> Any:
    from gensim.models import KeyedVectors

    keyed = KeyedVectors(vectors.shape[1])
    keyed.index_to_key, keyed.vectors = names, vectors
    keyed.key_to_index = {name: index for index, name in enumerate(names)}
    return keyed


def read_vectors(path: Path, dimensions: int) -> Any:
    from gensim.models import KeyedVectors

    try:
        keyed = KeyedVectors.load_word2vec_format(path.absolute(), binary=".bin" in path.suffixes)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"warm_start: cannot read {path} as a word2vec file: {error}") from error
    if keyed.vector_size != dimensions:
        raise InputError(
            f"warm_start: {path} has {keyed.vector_size} dimensions and the graph {dimensions}; "
            f"set dimensions to {keyed.vector_size}"
        )
    if not np.isfinite(keyed.vectors).all():
        raise InputError(f"warm_start: {path} holds numbers that are not finite")
    return keyed


class GensimTrainer:
    """Trains with gensim's skip-gram, directly on the model's arrays and with slots as words."""

    tokens_per_second = 2e5

    def __init__(self, options: GraphOptions) -> None:
        from gensim.models import Word2Vec

        # It would warn at each refresh of too little data, and of a rate that goes up again.
        logging.getLogger(Word2Vec.__module__).setLevel(logging.ERROR)
        self._word2vec = Word2Vec(
            sg=1,
            window=options.window,
            negative=options.negatives,
            sample=0,
            workers=options.threads,
            seed=options.seed % 2**32,
        )
        self._word2vec.lifecycle_events = None  # or it keeps a record of every refresh
        self._word2vec.wv.vectors_lockf = np.ones(1, np.float32)
        self._noise = np.zeros(0, np.int32)

    def train(self, model: Model, batch: TrainingBatch, generator: np.random.Generator) -> None:
        word2vec = self._word2vec
        self._share(model)
        sentences = _Sentences(batch, word2vec.window)
        word2vec.train(
            sentences,
            total_examples=len(batch.walks),
            epochs=1,
            start_alpha=batch.first_rate,
            end_alpha=max(batch.last_rate, 1e-4),
        )
        slots = list(sentences.nodes)
        for matrix in (model.vectors, model.contexts):
            norms = np.linalg.norm(matrix[slots], axis=1, keepdims=True)
            matrix[slots] *= _MAX_NORM / np.maximum(norms, _MAX_NORM)

    def _share(self, model: Model) -> None:
        word2vec, words = self._word2vec, self._word2vec.wv
        words.vectors, word2vec.syn1neg = model.vectors, model.contexts
        words.vector_size = word2vec.layer1_size = word2vec.vector_size = model.vectors.shape[1]
        new = range(len(words.index_to_key), len(model.vectors))
        words.index_to_key.extend(new)
        words.key_to_index.update(zip(new, new, strict=True))
        if model.noise is not self._noise:
            self._noise = model.noise
            # gensim draws slot i for the numbers up to and including entry i.
            scale = (2**31 - 1) // len(model.noise)
            word2vec.cum_table = np.cumsum(np.bincount(model.noise) * scale).astype(np.uint32)


class _Sentences:
    """Yields each suffix as a sentence, which begins one window before the suffix does."""

    def __init__(self, batch: TrainingBatch, window: int) -> None:
        self._batch, self._window = batch, window
        self.nodes: set[int] = set()

    def __iter__(self) -> Iterator[list[int]]:
        batch = self._batch
        for walk, length in zip(batch.walks, batch.lengths.tolist(), strict=True):
            steps = batch.rows[walk, -length - self._window :].tolist()
            sentence = steps[: steps.index(STOP)] if STOP in steps else steps
            if batch.rows[walk, 1] != STOP:
                self.nodes.update(sentence)
            yield sentence
