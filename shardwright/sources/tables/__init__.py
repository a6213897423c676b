"""Tables and documents as people save them, read into cells. Nothing here knows what a column means."""
