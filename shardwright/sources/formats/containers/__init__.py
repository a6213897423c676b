"""Files that hold many images each. `container` and `stacks` are shared; every other module is one format."""
