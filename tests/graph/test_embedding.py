import numpy as np
import pytest

from tidewalk import EvolvingGraph
from tidewalk.errors import InputError
from tidewalk.graph.embedding.simd import aligned_rows
from tidewalk.graph.embedding.skipgram import Model, NativeTrainer, TrainingBatch
from tidewalk.graph.options import GraphOptions

SMALL = {"walks_per_node": 20, "dimensions": 24}


def built(edges, **options):
    graph = EvolvingGraph(**SMALL | options)
    graph.add_edges(edges)
    graph.refresh()
    return graph


def centres(graph):
    """The mean direction of each community."""
    ids, vectors = graph.vector_table()
    means = np.array([vectors[ids // 50 == group].mean(axis=0) for group in range(4)])
    return means / np.linalg.norm(means, axis=1, keepdims=True)


def accuracy(graph, centres):
    ids, vectors = graph.vector_table()
    return np.mean((vectors @ centres.T).argmax(axis=1) == ids // 50)


@pytest.mark.parametrize(("dimensions", "negatives"), [(5, 1), (32, 5), (40, 8)])
def test_the_kernel_takes_the_gradient_step_of_skip_gram(dimensions, negatives):
    generator, rate, decay, share = np.random.default_rng(0), 0.02, 0.1, 0.6
    model = Model(aligned_rows(4, dimensions), aligned_rows(4, dimensions), np.array([3], np.int32))
    for matrix in model[:2]:
        matrix[:, :dimensions] = generator.normal(0, 0.3, (4, dimensions))
    vectors, contexts = model.vectors.copy(), model.contexts.copy()
    for centre, members in ((0, [1]), (1, [0, 2]), (2, [1])):
        targets = [centre] + [3] * negatives
        for block in (targets[:6], targets[6:]):
            labels = np.array(block) == centre
            gradients = rate * (labels - 1 / (1 + np.exp(-vectors[members] @ contexts[block].T)))
            shrink = rate * decay * labels.any()
            moves = gradients.T @ vectors[members]
            vectors[members] = vectors[members] * (1 - shrink) + gradients @ contexts[block]
            contexts[centre] *= 1 - share * shrink * len(members)
            np.add.at(contexts, block, share * moves)

    rows, whole = np.array([[0, 1, 2, -1]], np.int32), np.array([4], np.uint16)
    batch = TrainingBatch(rows, np.zeros(1, np.int32), whole, rate, rate, decay, share)
    NativeTrainer(GraphOptions(window=1, negatives=negatives)).train(model, batch, generator)
    np.testing.assert_allclose(model.vectors, vectors, atol=1e-4)
    np.testing.assert_allclose(model.contexts, contexts, atol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"threads": 2}, {"trainer": "gensim"}, {"p": 0.5, "q": 2}], ids=str
)
def test_a_first_build_finds_planted_communities(communities, options):
    graph = built(communities, **options)
    assert accuracy(graph, centres(graph)) > 0.97


@pytest.mark.parametrize("trainer", ["native", "gensim"])
def test_a_node_that_changes_community_is_followed(communities, trainer):
    graph = built(communities, trainer=trainer)
    before, model = centres(graph), graph.model
    for step, (old, _) in enumerate(graph.neighbours(0)):
        graph.delete_edges([(0, old)])
        graph.add_edges([(0, 150 + step)])
        graph.refresh()
    assert (before @ graph.vector(0)).argmax() == 3
    assert graph.model == model


def test_a_new_node_lands_in_its_community_after_one_refresh(communities):
    graph = built(communities)
    graph.add_edges([(1000, node) for node in range(100, 104)])
    assert 1000 in graph.refresh()
    assert all(other // 50 == 2 for other, _ in graph.similar(1000, 5))


@pytest.mark.parametrize(("trainer", "rounds"), [("native", 400), ("gensim", 20)])
def test_long_churn_keeps_norms_bounded_and_old_centres_valid(communities, trainer, rounds):
    graph, generator = built(communities, trainer=trainer), np.random.default_rng(0)
    before = centres(graph)
    for _ in range(rounds):
        batch = generator.choice(communities, 25)
        for change in (graph.delete_edges, graph.add_edges):
            change(batch)
            graph.refresh()
    assert np.linalg.norm(graph.vector_table()[1], axis=1).max() < 6
    assert accuracy(graph, before) > 0.97


@pytest.mark.parametrize("window", [1, 100])
@pytest.mark.parametrize("leaves", [1, 2, 300])
def test_a_star_at_the_highest_rate_does_not_diverge(leaves, window):
    edges = [(0, leaf + 1) for leaf in range(leaves)]
    graph = built(edges, learning_rate=0.05, window=window, walk_length=200, walks_per_node=2)
    assert np.linalg.norm(graph.vector_table()[1], axis=1).max() < 5


@pytest.mark.parametrize("trainer", ["native", "gensim"])
def test_refresh_returns_exactly_the_vectors_that_moved(trainer):
    graph = built([(node, (node + 1) % 300) for node in range(300)], trainer=trainer)
    ids, before = graph.vector_table()
    graph.add_edges([(0, 150)])
    moved = graph.refresh()
    assert sorted(moved) == sorted(ids[(graph.vector_table()[1] != before).any(axis=1)])
    assert 2 <= len(moved) < 80
    assert graph.refresh().tolist() == []
    assert graph.version == 2


def test_a_vector_comes_with_the_first_edge_stays_in_isolation_and_goes_with_the_node():
    graph = EvolvingGraph(**SMALL)
    graph.add_nodes(["bare"])
    graph.add_edges([("a", "b"), ("brief", "b")])
    graph.delete_edges([("brief", "b")])
    graph.refresh()
    assert set(graph.vectors.index_to_key) == {"a", "b", "brief"}
    vector = graph.vector("a")
    graph.delete_nodes(["b"])
    graph.add_nodes(["b"])
    graph.refresh()
    assert set(graph.vectors.index_to_key) == {"a", "brief"}
    np.testing.assert_array_equal(graph.vector("a"), vector)


def test_a_reused_slot_inherits_nothing(communities):
    graph = built(communities)
    graph.delete_nodes([0])
    graph.refresh()
    graph.add_edges([(1000, 199), (1000, 198)])
    graph.refresh()
    assert len(graph.state().arrays["vectors"]) == 200
    assert all(other // 50 == 3 for other, _ in graph.similar(1000, 5))


def test_vectors_are_a_snapshot_that_gensim_can_search_and_save(communities, tmp_path):
    graph = built(communities)
    snapshot, vector = graph.vectors, graph.vector(7)
    assert [int(key) for key, _ in snapshot.most_similar("7", topn=3)] == [
        node for node, _ in graph.similar(7, 3)
    ]
    graph.add_edges([(7, 199)])
    graph.refresh()
    np.testing.assert_array_equal(snapshot["7"], vector)
    snapshot.save_word2vec_format(tmp_path / "vectors.txt")
    assert (tmp_path / "vectors.txt").read_text().startswith("200 24\n")


def test_one_seed_gives_one_result_under_a_new_model(communities):
    first, second, other = (built(communities, seed=seed) for seed in (3, 3, 4))
    np.testing.assert_array_equal(first.vector_table()[1], second.vector_table()[1])
    assert first.walks() == second.walks() != other.walks()
    assert first.model != second.model


@pytest.mark.parametrize("name", ["vectors.txt", "vectors.bin"])
def test_a_warm_start_keeps_the_space_of_its_file(communities, tmp_path, name):
    earlier = built(communities, seed=1)
    earlier.vectors.save_word2vec_format(tmp_path / name, binary=name.endswith("bin"))
    warm = built(communities, seed=2, warm_start=tmp_path / name)
    assert accuracy(warm, centres(earlier)) > 0.97
    assert accuracy(built(communities, seed=2), centres(earlier)) < 0.8


def test_a_warm_start_far_out_of_scale_stays_finite(communities, tmp_path):
    keyed = built(communities).vectors
    keyed.vectors *= 1e6
    keyed.save_word2vec_format(tmp_path / "vectors.txt")
    graph = built(communities, warm_start=tmp_path / "vectors.txt")
    assert np.abs(graph.vector_table()[1]).max() <= 16


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2\na 0.5 0.5\n", "set dimensions to 2"),
        ("source,target\n1,2\n", "as a word2vec file"),
        ("2 3\na 1 2 3\n", "as a word2vec file"),
        ("1 3\na 1 nan 3\n", "not finite"),
        (None, "No such file"),
    ],
)
def test_an_unusable_warm_start_file_is_named_with_the_cause(tmp_path, text, message):
    if text:
        (tmp_path / "vectors.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        EvolvingGraph(dimensions=3, warm_start=tmp_path / "vectors.txt")
