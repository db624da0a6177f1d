import ast
import signal
import subprocess
import sys

import pytest

from tests.deploy.tools import ROOT, run


def produce(live, example, network):
    run(sys.executable, f"examples/{example}.py", live.site.settings["kafka"], network)


def consume(live, network, suffix, enough):
    """The results that the example prints until there are `enough`."""
    printed = live.site.folder / f"{suffix}.txt"
    command = [sys.executable, "examples/consume.py", live.site.settings["kafka"], network, suffix]

    def results():
        lines = printed.read_text().split("\n")[:-1]
        return [ast.literal_eval(line) if line.startswith("{") else line for line in lines]

    with printed.open("w") as output, subprocess.Popen(command, cwd=ROOT, stdout=output) as example:
        try:
            live.site.wait(lambda: enough(results()) or example.poll() is not None)
        finally:
            example.send_signal(signal.SIGINT)
    assert example.returncode == 0
    return results()


def test_the_edges_example_gives_vectors_and_a_deletion(live):
    def vectors(results):
        return {each["node"]: each["vector"] for each in results if isinstance(each, dict)}

    produce(live, "produce_edges", live.graph)
    results = consume(
        live,
        live.graph,
        "embeddings",
        lambda results: "deleted: d" in results and vectors(results).keys() >= set("abc"),
    )
    assert "deleted: d" in results
    assert [len(vectors(results)[node]) for node in "abc"] == [8, 8, 8]
    assert live.site.read(live.graph, "rejected") == []


def test_the_pings_example_gives_one_contact_while_the_buses_pass(live):
    produce(live, "produce_pings", live.space)
    start, end = consume(live, live.space, "contacts", lambda results: len(results) >= 2)
    assert (start["op"], end["op"]) == ("start", "end")
    assert {end["a"], end["b"]} == {"bus-1", "bus-2"}
    closing_speed = 2 * 11.11  # metres a second
    assert end["time"] - start["time"] == pytest.approx(2 * 50 / closing_speed, rel=0.01)
    assert live.site.read(live.space, "rejected") == []
