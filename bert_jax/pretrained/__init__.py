"""A run or a published checkpoint as one `Model`, and the way back out."""
