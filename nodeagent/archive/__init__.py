"""The files in folders, tar files and zip files, read within limits and without unpacking them to disk."""
