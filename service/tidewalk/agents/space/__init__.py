"""The space agent, which turns pings into contacts, components, triangles and centrality."""
