"""The model file format, and atomic writing of files."""
