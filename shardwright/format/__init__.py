"""The dataset on disk: manifest, releases, index rows, record framing and the hashes that fix their order."""
