import itertools
import random

from planners.memory import clusters as module
from planners.memory.clusters import KEYS, NEIGHBOURS, find_clusters, similarity


def sets(**texts):
    return {id: frozenset(text) for id, text in texts.items()}


def test_the_closest_cluster_comes_first():
    found = find_clusters(sets(a="abcd", b="abce", x="wxyz", y="wxyz", lone="mnop", empty=""), 0.5)
    assert [cluster.ids for cluster in found] == [("x", "y"), ("a", "b")]


def test_a_cluster_has_at_most_five_members():
    found = find_clusters({f"m{n}": frozenset("abcd") for n in range(7)}, 0.5)
    assert [len(cluster.ids) for cluster in found] == [5, 2]


def test_likeness_does_not_chain():
    assert [cluster.ids for cluster in find_clusters(sets(a="abcd", b="bcde", c="cdef"), 0.5)] == [("a", "b")]


def test_it_agrees_with_comparing_all_pairs_in_any_order():
    chance = random.Random(1)
    memories = {f"m{n}": frozenset(chance.sample("abcdefghijklmnopqrstuvwxyz", 5)) for n in range(60)}
    found = find_clusters(memories, 0.5)
    left = memories.keys() - {id for cluster in found for id in cluster.ids}
    assert found
    assert found == find_clusters(dict(reversed(memories.items())), 0.5)
    assert all(similarity(memories[a], memories[b]) < 0.5 for a, b in itertools.combinations(left, 2))


def test_work_is_linear_even_when_all_are_alike(monkeypatch):
    compared = itertools.count()
    monkeypatch.setattr(module, "similarity", lambda a, b: (next(compared), similarity(a, b))[1])
    find_clusters({f"m{n}": frozenset([*"abcdefgh", str(n)]) for n in range(2000)}, 0.5)
    assert next(compared) < 2000 * KEYS * NEIGHBOURS
