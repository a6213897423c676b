"""Sources whose images come with boxes, masks or arrays: a format a file."""
