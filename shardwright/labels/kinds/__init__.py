"""The kinds of feature. A module's name is the kind's name in a manifest, and its `KIND` is a `labels.kind.Kind`."""
