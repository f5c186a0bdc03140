"""Files that soop writes."""
