"""Images: decoding, preparing, encoding and measuring."""
