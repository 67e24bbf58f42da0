"""The Kafka service: a worker, its transactions, and the state that it restores."""
