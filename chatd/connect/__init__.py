"""`chatd connect`: adds chatd to each coding client's settings, and takes it out again."""
