"""The fields that a ping can take from a GTFS Realtime feed."""

FEED_FIELDS = {
    "lat": "vehicle.position.latitude",
    "lon": "vehicle.position.longitude",
    "route_id": "vehicle.trip.route_id",
    "direction_id": "vehicle.trip.direction_id",
    "trip_id": "vehicle.trip.trip_id",
    "start_date": "vehicle.trip.start_date",
    "start_time": "vehicle.trip.start_time",
    "schedule_relationship": "vehicle.trip.schedule_relationship",
    "label": "vehicle.vehicle.label",
    "license_plate": "vehicle.vehicle.license_plate",
    "speed": "vehicle.position.speed",
    "bearing": "vehicle.position.bearing",
    "stop_id": "vehicle.stop_id",
    "current_stop_sequence": "vehicle.current_stop_sequence",
    "current_status": "vehicle.current_status",
    "occupancy_status": "vehicle.occupancy_status",
}
"""What a ping can have beside `id` and `time`, each with its path in a FeedEntity."""
