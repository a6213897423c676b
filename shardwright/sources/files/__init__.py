"""Getting at bytes: folders, archives and compressed streams. Nothing here knows about labels or formats."""

from shardwright.sources.files.blobs import Blob, drain, in_blocks, read_exactly
from shardwright.sources.files.trees import EXCLUDED, Context, File, Folder, Tree

__all__ = ["EXCLUDED", "Blob", "Context", "File", "Folder", "Tree", "drain", "in_blocks", "read_exactly"]
