"""CSV, JSON Lines and Parquet, read as streams of batches."""
