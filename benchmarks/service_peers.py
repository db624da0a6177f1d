"""What the service is measured against. Run as a script, it is the plain Faust agent."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JACKSON = "2.21.4"


def kafka_streams(site, topic, warm_up, timed):
    """(wall, CPU) seconds for `StreamsPeer.java` to take `timed` pings, after `warm_up` others."""
    from scripts.brokers import KAFKA_VERSION, kafka_jars

    artifacts = [
        ("org.apache.kafka", "kafka-streams", KAFKA_VERSION),
        ("com.fasterxml.jackson.core", "jackson-databind", JACKSON),
        ("com.fasterxml.jackson.core", "jackson-core", JACKSON),
        ("com.fasterxml.jackson.core", "jackson-annotations", JACKSON.rpartition(".")[0]),
        ("com.fasterxml.jackson.module", "jackson-module-blackbird", JACKSON),
    ]
    jars, source = kafka_jars("streams", artifacts), Path(__file__).with_name("StreamsPeer.java")
    site.create_topic(output := f"{topic}.streams-{time.time_ns()}")
    with tempfile.TemporaryDirectory() as folder:
        classes = ["-cp", f"{jars}/*:{folder}"]
        subprocess.run(["javac", *classes, "-d", folder, source], check=True)
        java = ["java", "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC"]
        job = [source.stem, site.settings["kafka"], topic, output, str(warm_up), str(timed), folder]
        return json.loads(subprocess.check_output([*java, *classes, *job], timeout=600))


def plain_faust_agent(kafka, topic, count):
    """(wall, CPU) seconds for a Faust agent to count messages, from its first one."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, kafka, topic, str(count)]
        return json.loads(subprocess.check_output(command, cwd=folder, timeout=300))


def _count_with_faust(kafka, topic, count):
    import asyncio

    import faust

    async def main():
        app = faust.App(f"count-{os.getpid()}", broker=f"kafka://{kafka}", web_enabled=False)

        @app.agent(app.topic(topic))
        async def counter(stream):
            seen = 0
            async for _ in stream:
                if seen == 0:
                    wall, cpu = time.perf_counter(), time.process_time()
                seen += 1
                if seen == count:
                    print([time.perf_counter() - wall, time.process_time() - cpu], flush=True)
                    os._exit(0)

        await app.start()
        await asyncio.Event().wait()

    asyncio.run(main())


def redis_geo_loop(client, frames, radius):
    """(wall, CPU) seconds to store each ping and look up its neighbours, 1,000 to a pipeline.

    The CPU time is the client's alone, although most of the searching is the server's.
    """
    rows = [row for frame in frames for row in frame.select("id", "lon", "lat").iter_rows()]
    wall, cpu = time.perf_counter(), time.process_time()
    for start in range(0, len(rows), 1000):
        chunk, pipeline = rows[start : start + 1000], client.pipeline(transaction=False)
        pipeline.geoadd("cars", [part for name, lon, lat in chunk for part in (lon, lat, name)])
        for name, _, _ in chunk:
            pipeline.geosearch("cars", member=name, radius=radius, unit="m")
        pipeline.execute()
    return time.perf_counter() - wall, time.process_time() - cpu


if __name__ == "__main__":
    _count_with_faust(sys.argv[1], sys.argv[2], int(sys.argv[3]))
