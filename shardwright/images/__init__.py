"""Pictures: decoding, preparing, encoding and measuring."""
