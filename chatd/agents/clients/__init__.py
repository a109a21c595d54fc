"""One file for each coding client, and what they share."""
