apiVersion: v2
name: tidewalk
description: Workers that keep embeddings and proximity networks up to date from Kafka streams
type: application
version: 0.1.0
appVersion: 0.1.0
