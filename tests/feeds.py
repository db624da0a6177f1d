"""GTFS Realtime feed messages for tests."""

from google.transit.gtfs_realtime_pb2 import FeedMessage


def bus(name, time, lat=30.25, lon=-97.75, **trip):
    position = {"latitude": lat, "longitude": lon}
    vehicle = {"vehicle": {"id": name}, "timestamp": time, "position": position, "trip": trip}
    return {"id": f"entity-{name}", "vehicle": vehicle}


def feed(time, *entities):
    header = {"gtfs_realtime_version": "2.0", "timestamp": time}
    return FeedMessage(header=header, entity=entities).SerializePartialToString()
