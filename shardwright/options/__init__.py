"""The build's options, in groups. Each is defined once, and is at once a flag, a TOML key and a Python keyword."""
