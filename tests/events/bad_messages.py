"""Messages that no network can use, each with words that its reason must have."""

ANY_NETWORK = [
    (b"{oops", "not valid JSON"),
    (b"\xff\xfe\x00", "not valid JSON"),
    (b'{"a": 1}{"b": 2}', "not valid JSON"),
    (b"[" * 5000, "recursion limit"),
    (None, "null"),
    (b"", "empty"),
    (b"null", "JSON object, not null"),
    (b"42", "JSON object, not 42"),
    (b"[[]]", "JSON object, not []"),
    (b"{}", "is missing"),
]
PINGS = [
    (b'{"id": "a", "time": 1, "lat": NaN, "lon": 2}', "lat should be a finite number"),
    (b'{"id": "a", "time": 1, "lat": 91, "lon": 181}', "lat should be less than or equal to 90"),
    (b'{"id": "a", "time": 1, "lat": null, "lon": 2}', "lat should be a valid number"),
    (b'{"id": "a", "time": 1, "x": "1", "y": 2}', 'x should be a valid number, but is "1"'),
    (b'{"id": "a", "time": 1, "x": 1e999, "y": 2}', "x should be a finite number"),
    (b'{"id": "a", "time": 1, "x": 1}', "y is missing"),
    (b'{"id": "a", "time": "yesterday", "x": 1, "y": 2}', "time should be a number or ISO 8601"),
    (b'{"id": true, "time": 1, "x": 1, "y": 2}', "id should be a string or an integer"),
    (b'{"id": "", "time": 1, "x": 1, "y": 2}', "id should have at least 1 character"),
    (b'{"id": "%s", "time": 1, "x": 1, "y": 2}' % (b"a" * 257), "at most 256 characters"),
    (b'{"watermark": null}', "watermark should be a number or ISO 8601"),
]
EDGES = [
    (b'{"op": "frob", "source": 1, "target": 2}', "op should be 'add'"),
    (b'{"source": 1}', "target is missing"),
    (b'{"source": 1.5, "target": 2}', "source should be a string or an integer"),
    (b'{"source": 1, "target": 2, "weight": NaN}', "weight should be a finite number"),
    (b'{"source": 1, "target": 2, "weight": "2"}', "weight should be a valid number"),
    (b'{"op": "add_node"}', "node is missing"),
]
