"""Follows docs/recipes/recommendations.md."""

import re
import shlex
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from tests.deploy.tools import ROOT, run
from tests.site import Site
from tests.web.client import get, ranking
from tidewalk import EvolvingGraph
from tidewalk.cli.main import main

PAGE = (ROOT / "docs/recipes/recommendations.md").read_text()
AWKWARD = 'it\'s "x" OR 1=1'


def block(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL))


def some_ratings():
    """Ratings of 40 users, whose films change over time."""
    generator, second = np.random.default_rng(0), np.arange(600)
    return pl.DataFrame(
        {
            "userId": generator.integers(40, size=600),
            "movieId": generator.integers(15, size=600) + second // 10,
            "rating": generator.integers(1, 6, size=600),
            "timestamp": 1_700_000_000 + second,
        }
    )


def test_the_evaluation_prints_what_the_page_shows(data_folder, monkeypatch):
    monkeypatch.chdir(data_folder / "graphs/movielens")
    command, shown = block("console").split("\n", 1)
    printed = CliRunner().invoke(main, shlex.split(command)[2:]).output
    found, expected = (
        {name: float(rate) for name, rate in re.findall(r"^  (\D+?) +([\d.]+)%", text, re.M)}
        for text in (printed, shown)
    )
    # Training rounds differently on another processor.
    assert found.pop("likely_links") == pytest.approx(expected.pop("likely_links"), abs=3)
    assert found == expected != {}


def test_the_python_suggests_unrated_films(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (ratings := some_ratings()).write_csv("ratings.csv")
    exec(block("python"), names := {})
    unrated = {*ratings["movieId"]} - {*ratings.filter(userId=7)["movieId"]}
    assert len(names["for_user"]) == len(names["alike"]) == 10
    assert {*dict(names["for_user"])} < {f"movie:{film}" for film in unrated}
    assert all(film.startswith("movie:") for film, _ in names["alike"])


def test_a_vector_store_ranks_as_the_service_does_through_deletions_and_a_kill(servers, tmp_path):
    pytest.importorskip("lancedb")
    from examples import vector_store

    (ratings := some_ratings()).write_csv(tmp_path / "ratings.csv")
    with Site(tmp_path, servers.kafka, servers.redis) as site:
        options = tomllib.loads(block("toml"))["graphs"]["shop"]
        name = site.declare("graphs", "shop", options)
        lines = block("sh").replace("shop", name).replace("localhost:9092", servers.kafka)
        lines = lines.replace("examples/", f"{ROOT}/examples/").splitlines()
        replay, curl, follow, suggest = (shlex.split(line, comments=True)[1:] for line in lines)
        worker = site.start()
        site.wait_status(name, phase="running")

        def ask(question, **parameters):
            answer = get(worker.url, f"/api/graphs/{name}/{question}", **parameters)
            return ranking(answer.json) if answer.status == 200 else {}

        def agree(node, kind):
            ours, linked = ask("likely-links", node=node), ask("neighbours", node=node, count=99)
            with suppress(KeyError, ValueError):  # the store has no table or no such node yet
                theirs = dict(vector_store.suggest(tmp_path / "store", node, kind, *linked))
                return list(theirs) == list(ours) and theirs == pytest.approx(ours, abs=1e-4)

        def settled(last_node):
            site.wait(lambda: ask("likely-links", node=last_node))
            for user in range(0, 40, 4):
                site.wait(lambda user=user: agree(f"user:{user}", "movie"))
            site.wait(lambda: agree(last_node, "user" if "movie" in last_node else "movie"))
            return list(ask("likely-links", node="user:8"))

        with subprocess.Popen([sys.executable, *follow], cwd=tmp_path) as store:
            try:
                site.run(*replay)
                site.send(name, [later := {"source": 1, "target": AWKWARD}])
                deleted = f"movie:{AWKWARD}"
                emptied = next(film for film in settled(deleted) if film != deleted)
                assert len(ranking(get(worker.url, curl[0][curl[0].index("/") :]).json)) == 10
                assert len(run(sys.executable, *suggest, cwd=tmp_path).splitlines()) == 10

                film = int(emptied.removeprefix("movie:"))
                users = ratings.filter(movieId=film)["userId"]
                changes = [{"op": "delete", "source": user, "target": film} for user in users]
                changes += [{"op": "delete_node", "node": deleted}, {"source": 99, "target": 1}]
                site.send(name, [changes])
                assert not {deleted, emptied} & {*settled("user:99")}
                with pytest.raises(KeyError):
                    vector_store.suggest(tmp_path / "store", deleted, "user")
                site.wait(lambda: emptied not in ask("similar", node="movie:1", count=999))
                assert {node[:4] for node in ask("similar", node="movie:1", kind="user")} == {
                    "user"
                }

                worker.kill()
                worker = site.start()
                assert not {deleted, emptied} & {*settled("user:99")}
            finally:
                store.send_signal(signal.SIGINT)
        assert store.returncode == 0

        # A candidate's last number comes from degree and activity alone, which the kill has kept.
        graph = EvolvingGraph(**options, walks_per_node=1)
        graph.add_edges(ratings.select("userId", "movieId"))
        graph.apply([later, *changes])
        graph.refresh()
        news = graph.take_updates()
        expected = pytest.approx(
            dict(zip(news.nodes, news.candidates[:, -1].tolist(), strict=True))
        )

        def priors():
            latest = site.latest(name, "embeddings")
            return {node: (each["candidate"] or [0])[-1] for node, each in latest.items()}

        site.wait(lambda: priors() == expected)
