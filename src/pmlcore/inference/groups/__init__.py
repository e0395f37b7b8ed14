"""What only group terms need: their identification, far groups, and leaving one row out."""
