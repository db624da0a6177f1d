"""The Faust app and its agents: all that the service does differently for graphs and spaces."""
