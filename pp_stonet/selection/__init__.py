"""`ps.select`: tests of each input, with the false discovery rate controlled."""
