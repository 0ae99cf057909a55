"""One reader for each format of k-space. Each returns a `StoredScan`, which `open_volume` then makes sense of."""
