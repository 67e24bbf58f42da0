"""Records in and results out: files and Kafka."""
